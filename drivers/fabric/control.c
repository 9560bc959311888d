// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module, and its one control file. Each line written there is a command,
 * the name of a fabric, and arguments; Documentation/fabric.rst lists them.
 * Nodes are numbered from 0 in the order of their commands.
 */
#include <linux/configfs.h>
#include <linux/ctype.h>
#include <linux/debugfs.h>
#include <linux/module.h>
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

static struct rfv_node *parse_node(struct rfv_fabric *fabric, const char *word)
{
	unsigned int index;

	if (kstrtouint(word, 10, &index) || index >= fabric->nr_nodes)
		return NULL;
	return fabric->nodes[index];
}

/* From two words: a node, and the number of a port. */
static struct rfv_port *parse_port(struct rfv_fabric *fabric, char **words)
{
	struct rfv_node *node = parse_node(fabric, words[0]);
	u8 number;

	return node && !kstrtou8(words[1], 10, &number) && number ? rfv_node_port(node, number) :
								      NULL;
}

static int do_add(const char *name, char **args)
{
	unsigned int nodes, lanes, credits, count = 0;
	struct rfv_fabric *fabric;

	if (!is_name(name, RFV_FABRIC_NAME_MAX) || kstrtouint(args[0], 10, &nodes) ||
	    kstrtouint(args[1], 10, &lanes) || kstrtouint(args[2], 10, &credits))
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
static int parse_spec(struct rfv_node_spec *spec, char **args)
{
	size_t digits = strlen(args[3]);

	if (!is_name(args[0], sizeof(spec->name)) || kstrtou64(args[1], 16, &spec->guid) ||
	    kstrtou8(args[2], 10, &spec->nr_ports) || digits % 2 ||
	    digits / 2 > sizeof(spec->description) ||
	    hex2bin(spec->description, args[3], digits / 2))
		return -EINVAL;

	strscpy(spec->name, args[0], sizeof(spec->name));
	spec->port_guid = spec->guid;
	return 0;
}

static int do_switch(struct rfv_fabric *fabric, char **args)
{
	struct rfv_node_spec spec = { .is_switch = true };

	return parse_spec(&spec, args) ?: rfv_fabric_add_node(fabric, &spec);
}

static int do_host(struct rfv_fabric *fabric, char **args)
{
	struct rfv_node_spec spec = {};

	if (parse_spec(&spec, args) || kstrtou8(args[4], 10, &spec.host_port) ||
	    kstrtou64(args[5], 16, &spec.port_guid))
		return -EINVAL;
	return rfv_fabric_add_node(fabric, &spec);
}

static int do_cable(struct rfv_fabric *fabric, char **args)
{
	struct rfv_port *a = parse_port(fabric, args), *b = parse_port(fabric, args + 2);

	return a && b ? rfv_fabric_add_cable(a, b) : -EINVAL;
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

static int do_del(struct rfv_fabric *fabric, char **args)
{
	fabric_delete(fabric);
	return 0;
}

/* A fabric that cannot start is deleted. */
static int do_start(struct rfv_fabric *fabric, char **args)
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

static int do_link(struct rfv_fabric *fabric, char **args)
{
	struct rfv_port *port = parse_port(fabric, args);
	bool on;

	if (!port || !port->peer || kstrtobool(args[2], &on))
		return -EINVAL;
	rfv_port_set_cut(port, !on);
	return 0;
}

static int do_power(struct rfv_fabric *fabric, char **args)
{
	struct rfv_node *node = parse_node(fabric, args[0]);
	bool on;

	if (!node || kstrtobool(args[1], &on))
		return -EINVAL;
	rfv_node_set_failed(node, !on);
	return 0;
}

static int do_redirect(struct rfv_fabric *fabric, char **args)
{
	struct rfv_node *node = parse_node(fabric, args[0]);
	struct rfv_node *stand_in = parse_node(fabric, args[1]);
	bool by_gid = !strcmp(args[2], "gid");
	int err;

	if (!node || !node->adapter || !stand_in || !stand_in->adapter ||
	    (!by_gid && strcmp(args[2], "lid")))
		return -EINVAL;
	if (READ_ONCE(stand_in->ports[1].state) != IB_PORT_ACTIVE)
		return -ENETDOWN;

	rfv_service_stop(node);
	err = rfv_service_start(node, stand_in, by_gid);
	if (err)
		rfv_service_start(node, NULL, false);
	return err;
}

static int do_serve(struct rfv_fabric *fabric, char **args)
{
	struct rfv_node *node = parse_node(fabric, args[0]);

	if (!node || !node->adapter)
		return -EINVAL;
	rfv_service_stop(node);
	return rfv_service_start(node, NULL, false);
}

static int do_capture(struct rfv_fabric *fabric, char **args)
{
	struct rfv_port *port = parse_port(fabric, args);

	return port && port->peer ? rfv_capture_start(port) : -EINVAL;
}

static int do_freeze(struct rfv_fabric *fabric, char **args)
{
	rfv_capture_stop(fabric, false);
	return 0;
}

static int do_discard(struct rfv_fabric *fabric, char **args)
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
	int (*run)(struct rfv_fabric *fabric, char **args);
} commands[] = {
	{ "switch",	4, BUILDING,		do_switch },
	{ "host",	6, BUILDING,		do_host },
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

static int run_command(int argc, char **argv)
{
	if (argc == 5 && !strcmp(argv[0], "add"))
		return do_add(argv[1], argv + 2);

	for (unsigned int i = 0; i < ARRAY_SIZE(commands); i++) {
		const struct command *command = &commands[i];
		struct rfv_fabric *fabric;

		if (argc != 2 + command->nr_args || strcmp(argv[0], command->name))
			continue;
		fabric = find_fabric(argv[1]);
		if (!fabric)
			return -ENODEV;
		if (!(command->phases & (fabric->running ? RUNNING : BUILDING)))
			return -EBUSY;
		return command->run(fabric, argv + 2);
	}
	return -EINVAL;
}

static ssize_t rfv_fabric_control_store(struct config_item *item, const char *page, size_t count)
{
	int argc, err;
	char **argv = argv_split(GFP_KERNEL, page, &argc);

	if (!argv)
		return -ENOMEM;
	err = mutex_lock_killable(&control_lock);
	if (!err) {
		err = run_command(argc, argv);
		mutex_unlock(&control_lock);
	}
	argv_free(argv);
	return err ?: count;
}

CONFIGFS_ATTR_WO(rfv_fabric_, control);

static struct configfs_attribute *subsystem_attrs[] = {
	&rfv_fabric_attr_control,
	NULL
};

static const struct config_item_type subsystem_type = {
	.ct_owner = THIS_MODULE,
	.ct_attrs = subsystem_attrs,
};

static struct configfs_subsystem subsystem = {
	.su_mutex = __MUTEX_INITIALIZER(subsystem.su_mutex),
};

static int __init rfv_fabric_init(void)
{
	int err;

	debugfs_dir = debugfs_create_dir("fabric", rfv_debugfs_root());
	config_group_init_type_name(&subsystem.su_group, KBUILD_MODNAME, &subsystem_type);
	err = configfs_register_subsystem(&subsystem);
	if (err)
		debugfs_remove(debugfs_dir);
	return err;
}

static void __exit rfv_fabric_exit(void)
{
	configfs_unregister_subsystem(&subsystem);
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
