// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module, and its one control file. Each line written there is a command,
 * the name of a fabric, and arguments; Documentation/fabric.rst lists them.
 * Nodes are numbered from 0 in the order of their commands.
 */
#include <linux/ctype.h>
#include <linux/debugfs.h>
#include <linux/module.h>
#include <refverbs/control.h>
#include <refverbs/diag.h>

#include "fabric.h"

#define MAX_FABRICS	16

/* Guards the list, and what commands change outside a fabric's own lock. */
static DEFINE_MUTEX(control_lock);
static LIST_HEAD(fabrics);
static struct dentry *debugfs_dir;

static bool is_name(const char *name, size_t size)
{
	for (const char *c = name; *c; c++) {
		if (!isascii(*c) || (!isalnum(*c) && !strchr(c == name ? "_" : "_-.", *c)))
			return false;
	}
	return strlen(name) < size;
}

static struct rfv_fabric *find_fabric(const char *name)
{
	struct rfv_fabric *fabric;

	lockdep_assert_held(&control_lock);
	list_for_each_entry(fabric, &fabrics, entry) {
		if (!strcmp(fabric->name, name))
			return fabric;
	}
	return NULL;
}

/* A node's number. If that is bad, so is the line, and the result is NULL. */
static struct rfv_node *parse_node(struct rfv_fabric *fabric, struct rfv_words *words)
{
	unsigned int index = rfv_word_number(words, 0, UINT_MAX);

	rfv_words_require(words, index < fabric->nr_nodes);
	return index < fabric->nr_nodes ? fabric->nodes[index] : NULL;
}

/* Likewise, from two words: a node, and the number of a port. */
static struct rfv_port *parse_port(struct rfv_fabric *fabric, struct rfv_words *words)
{
	struct rfv_node *node = parse_node(fabric, words);
	u8 number = rfv_word_number(words, 1, U8_MAX);
	struct rfv_port *port = node ? rfv_node_port(node, number) : NULL;

	rfv_words_require(words, port);
	return port;
}

static int do_add(const char *name, struct rfv_words *words)
{
	unsigned int nodes = rfv_word_number(words, 0, UINT_MAX);
	unsigned int lanes = rfv_word_number(words, 0, UINT_MAX);
	unsigned int credits = rfv_word_number(words, 0, UINT_MAX);
	struct rfv_fabric *fabric;
	unsigned int count = 0;

	if (rfv_words_end(words) || !is_name(name, RFV_FABRIC_NAME_MAX))
		return -EINVAL;
	if (find_fabric(name))
		return -EEXIST;
	list_for_each_entry(fabric, &fabrics, entry)
		count++;
	if (count == MAX_FABRICS)
		return -ENOSPC;

	fabric = rfv_fabric_alloc(name, nodes, lanes, credits);
	if (IS_ERR(fabric))
		return PTR_ERR(fabric);
	list_add_tail(&fabric->entry, &fabrics);
	return 0;
}

/* The arguments that both kinds of node start with: name, GUID, ports, description. */
static void parse_spec(struct rfv_node_spec *spec, struct rfv_words *words)
{
	rfv_word_copy(words, spec->name, sizeof(spec->name));
	rfv_words_require(words, is_name(spec->name, sizeof(spec->name)));
	spec->guid = rfv_word_hex(words);
	spec->nr_ports = rfv_word_number(words, 0, U8_MAX);
	rfv_word_bytes(words, spec->description, sizeof(spec->description));
}

static int do_switch(struct rfv_fabric *fabric, struct rfv_words *words)
{
	struct rfv_node_spec spec = { .is_switch = true };

	parse_spec(&spec, words);
	spec.port_guid = spec.guid;
	return rfv_words_end(words) ?: rfv_fabric_add_node(fabric, &spec);
}

static int do_host(struct rfv_fabric *fabric, struct rfv_words *words)
{
	struct rfv_node_spec spec = {};

	parse_spec(&spec, words);
	spec.host_port = rfv_word_number(words, 0, U8_MAX);
	spec.port_guid = rfv_word_hex(words);
	return rfv_words_end(words) ?: rfv_fabric_add_node(fabric, &spec);
}

/* As if an earlier subnet manager had set it. */
static int do_lid(struct rfv_fabric *fabric, struct rfv_words *words)
{
	struct rfv_node *node = parse_node(fabric, words);
	u16 lid = rfv_word_number(words, 1, fabric->max_nodes);

	if (rfv_words_end(words))
		return -EINVAL;
	node->lid = lid;
	return 0;
}

static int do_cable(struct rfv_fabric *fabric, struct rfv_words *words)
{
	struct rfv_port *a = parse_port(fabric, words);
	struct rfv_port *b = parse_port(fabric, words);

	return rfv_words_end(words) ?: rfv_fabric_add_cable(a, b);
}

/* The agents' callbacks use the nodes, and the scheduler uses the adapters: hence the order. */
static void fabric_delete(struct rfv_fabric *fabric)
{
	lockdep_assert_held(&control_lock);
	list_del(&fabric->entry);
	debugfs_remove_recursive(fabric->debugfs);
	for (unsigned int i = 0; i < fabric->nr_nodes; i++)
		rfv_service_stop(fabric->nodes[i]);
	if (fabric->client)
		rfv_client_unregister(fabric->client);
	rfv_fabric_stop(fabric);
	for (unsigned int i = 0; i < fabric->nr_nodes; i++)
		rfv_host_detach(fabric->nodes[i]);
	rfv_fabric_free(fabric);
}

static int do_del(struct rfv_fabric *fabric, struct rfv_words *words)
{
	fabric_delete(fabric);
	return 0;
}

/* A fabric that cannot start is deleted. */
static int do_start(struct rfv_fabric *fabric, struct rfv_words *words)
{
	char name[RFV_NAME_MAX];
	struct rfv_client *client;
	int err;

	snprintf(name, sizeof(name), "fabric-%s", fabric->name);
	client = rfv_client_register(name);
	err = PTR_ERR_OR_ZERO(client);
	if (!err)
		fabric->client = client;

	for (unsigned int i = 0; !err && i < fabric->nr_nodes; i++) {
		struct rfv_node *node = fabric->nodes[i];

		if (!node->spec.is_switch)
			err = rfv_host_attach(node) ?: rfv_service_start(node, NULL, false);
		if (!err && fatal_signal_pending(current))
			err = -EINTR;
		cond_resched();
	}
	if (err) {
		fabric_delete(fabric);
		return err;
	}
	rfv_fabric_start(fabric);
	rfv_fabric_debugfs_add(fabric, debugfs_dir);
	return 0;
}

static int do_link(struct rfv_fabric *fabric, struct rfv_words *words)
{
	struct rfv_port *port = parse_port(fabric, words);
	bool on = rfv_word_bool(words);

	if (rfv_words_end(words) || !port->peer)
		return -EINVAL;
	rfv_port_set_cut(port, !on);
	return 0;
}

static int do_power(struct rfv_fabric *fabric, struct rfv_words *words)
{
	struct rfv_node *node = parse_node(fabric, words);
	bool on = rfv_word_bool(words);

	if (rfv_words_end(words))
		return -EINVAL;
	rfv_node_set_failed(node, !on);
	return 0;
}

static int do_redirect(struct rfv_fabric *fabric, struct rfv_words *words)
{
	static const char *const ways[] = { "lid", "gid" };
	struct rfv_node *node = parse_node(fabric, words);
	struct rfv_node *stand_in = parse_node(fabric, words);
	bool by_gid = rfv_word_choice(words, ways, ARRAY_SIZE(ways));
	int err;

	if (rfv_words_end(words) || !node->adapter || !stand_in->adapter)
		return -EINVAL;
	if (READ_ONCE(stand_in->ports[1].state) != IB_PORT_ACTIVE)
		return -ENETDOWN;

	rfv_service_stop(node);
	err = rfv_service_start(node, stand_in, by_gid);
	if (err)
		rfv_service_start(node, NULL, false);
	return err;
}

static int do_serve(struct rfv_fabric *fabric, struct rfv_words *words)
{
	struct rfv_node *node = parse_node(fabric, words);

	if (rfv_words_end(words) || !node->adapter)
		return -EINVAL;
	rfv_service_stop(node);
	return rfv_service_start(node, NULL, false);
}

static int do_capture(struct rfv_fabric *fabric, struct rfv_words *words)
{
	struct rfv_port *port = parse_port(fabric, words);

	return !rfv_words_end(words) && port->peer ? rfv_capture_start(port) : -EINVAL;
}

static int do_freeze(struct rfv_fabric *fabric, struct rfv_words *words)
{
	rfv_capture_stop(fabric, false);
	return 0;
}

static int do_discard(struct rfv_fabric *fabric, struct rfv_words *words)
{
	rfv_capture_stop(fabric, true);
	return 0;
}

#define BUILDING	BIT(0)
#define RUNNING		BIT(1)

static const struct command {
	const char *name;
	int nr_args;
	unsigned int phases;
	int (*run)(struct rfv_fabric *fabric, struct rfv_words *words);
} commands[] = {
	{ "switch",	4, BUILDING,		do_switch },
	{ "host",	6, BUILDING,		do_host },
	{ "lid",	2, BUILDING,		do_lid },
	{ "cable",	4, BUILDING,		do_cable },
	{ "start",	0, BUILDING,		do_start },
	{ "del",	0, BUILDING | RUNNING,	do_del },
	{ "link",	3, RUNNING,		do_link },
	{ "power",	2, RUNNING,		do_power },
	{ "redirect",	3, RUNNING,		do_redirect },
	{ "serve",	1, RUNNING,		do_serve },
	{ "capture",	2, RUNNING,		do_capture },
	{ "freeze",	0, RUNNING,		do_freeze },
	{ "discard",	0, RUNNING,		do_discard },
};

static int run_locked(struct rfv_words *words)
{
	const char *verb = rfv_word(words);
	const char *name = rfv_word(words);

	if (!strcmp(verb, "add"))
		return do_add(name, words);

	for (unsigned int i = 0; *name && i < ARRAY_SIZE(commands); i++) {
		const struct command *command = &commands[i];
		struct rfv_fabric *fabric;

		if (strcmp(verb, command->name) || rfv_words_left(words) != command->nr_args)
			continue;
		fabric = find_fabric(name);
		if (!fabric)
			return -ENODEV;
		if (!(command->phases & (fabric->running ? RUNNING : BUILDING)))
			return -EBUSY;
		return command->run(fabric, words);
	}
	return -EINVAL;
}

static int run_command(struct rfv_words *words)
{
	int err = mutex_lock_killable(&control_lock);

	if (err)
		return err;
	err = run_locked(words);
	mutex_unlock(&control_lock);
	return err;
}

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.files = {
		{ "control", run_command },
	},
};

static int __init rfv_fabric_init(void)
{
	int err;

	debugfs_dir = debugfs_create_dir("fabric", rfv_debugfs_root());
	err = rfv_control_register(&control, KBUILD_MODNAME);
	if (err)
		debugfs_remove(debugfs_dir);
	return err;
}

static void __exit rfv_fabric_exit(void)
{
	rfv_control_unregister(&control);
	mutex_lock(&control_lock);
	while (!list_empty(&fabrics))
		fabric_delete(list_first_entry(&fabrics, struct rfv_fabric, entry));
	mutex_unlock(&control_lock);
	debugfs_remove(debugfs_dir);
}

module_init(rfv_fabric_init);
module_exit(rfv_fabric_exit);
MODULE_DESCRIPTION("Refverbs simulated InfiniBand subnet");
MODULE_LICENSE("GPL");
