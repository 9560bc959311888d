// SPDX-License-Identifier: GPL-2.0-only
/*
 * The control files in /sys/kernel/config/rfv_nvmet, and the listing in debugfs.
 * Documentation/nvme-target.rst has the formats.
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <net/net_namespace.h>

#include "nvmet.h"

#define MAX_HOSTS	256

static const char *const counter_names[RT_COUNTERS] = {
	[RT_DROP_REQUEST] = "drop_request",
	[RT_DROP_FULL] = "drop_full",
	[RT_DROP_HOST] = "drop_host",
	[RT_DROP_COMMAND] = "drop_command",
	[RT_TIMEOUTS] = "timeouts",
};

static struct dentry *listing;

/* COUNT HOSTNQN..., where one may be "any" */
static int parse_hosts(struct rfv_words *words, struct rt_subsystem *subsystem)
{
	unsigned int count = rfv_word_number(words, 1, MAX_HOSTS);

	subsystem->hosts = kcalloc(count, sizeof(*subsystem->hosts), GFP_KERNEL);
	if (!subsystem->hosts)
		return -ENOMEM;
	while (subsystem->nr_hosts < count) {
		char *host = subsystem->hosts[subsystem->nr_hosts++];

		rfv_word_copy(words, host, sizeof(*subsystem->hosts));
		subsystem->any_host |= !strcmp(host, "any");
	}
	return 0;
}

/* COUNT, and so many times NSID MAJOR MINOR DISKSEQ UUID. A line that was cut short is invalid. */
static void parse_disks(struct rfv_words *words, struct rt_subsystem *subsystem)
{
	u32 last = 0;

	subsystem->nr_namespaces = rfv_word_number(words, 1, RT_MAX_NAMESPACES);
	for (unsigned int i = 0; i < subsystem->nr_namespaces; i++) {
		struct rt_namespace *ns = &subsystem->namespaces[i];
		const char *uuid;
		u32 major;

		ns->nsid = rfv_word_number(words, last + 1, RT_MAX_NSID);
		last = ns->nsid;
		major = rfv_word_number(words, 0, MAJOR(U32_MAX));
		ns->dev = MKDEV(major, rfv_word_number(words, 0, MINORMASK));
		ns->diskseq = rfv_word_number(words, 0, U64_MAX);
		uuid = rfv_word(words);
		rfv_words_require(words, strlen(uuid) == UUID_STRING_LEN &&
				  !uuid_parse(uuid, &ns->uuid) && !uuid_is_null(&ns->uuid));
		for (struct rt_namespace *other = subsystem->namespaces; other < ns; other++)
			rfv_words_require(words, !uuid_equal(&other->uuid, &ns->uuid));
	}
}

static int serve(struct rfv_words *words)
{
	struct rt_subsystem *subsystem = kzalloc(sizeof(*subsystem), GFP_KERNEL);
	struct rfv_place place;
	int err;

	if (!subsystem)
		return -ENOMEM;
	INIT_LIST_HEAD(&subsystem->node);
	rfv_word_place(words, &place);
	rfv_word_copy(words, subsystem->nqn, sizeof(subsystem->nqn));
	rfv_words_require(words, strcmp(subsystem->nqn, NVME_DISC_SUBSYS_NAME));
	err = parse_hosts(words, subsystem);
	parse_disks(words, subsystem);
	if (!err)
		err = rfv_words_end(words) ?: rfv_nvmet_serve(subsystem, &place);
	if (err)
		rfv_nvmet_subsystem_free(subsystem);
	return err;
}

static int unserve(struct rfv_words *words)
{
	const char *nqn = rfv_word(words);

	return rfv_words_end(words) ?: rfv_nvmet_unserve(nqn);
}

static void show_subsystem(struct seq_file *seq, struct rt_subsystem *subsystem)
{
	unsigned int controllers = 0;
	struct rfv_group *group;
	unsigned long id;

	xa_for_each(&rfv_nvmet_controllers, id, group)
		controllers += ((struct rt_controller *)rfv_context(group))->subsystem == subsystem;

	for (unsigned int i = 0; i < subsystem->nr_namespaces; i++) {
		struct rt_namespace *ns = &subsystem->namespaces[i];

		seq_puts(seq, "nqn ");
		seq_escape(seq, subsystem->nqn, "\\");
		seq_printf(seq, " nsid %u disk %pg uuid %pUb", ns->nsid, ns->bdev, &ns->uuid);
		seq_printf(seq, " address %pISpc state %s controllers %u",
			   &subsystem->port->place.address,
			   rfv_nvmet_port_is_listening(subsystem->port) ? "listening" : "waiting",
			   controllers);
		for (unsigned int host = 0; host < subsystem->nr_hosts; host++) {
			seq_puts(seq, host ? "," : " allow ");
			seq_escape(seq, subsystem->hosts[host], "\\");
		}
		seq_putc(seq, '\n');
	}
}

static int served_show(struct seq_file *seq, void *unused)
{
	struct rt_subsystem *subsystem;

	mutex_lock(&rfv_nvmet_lock);
	list_for_each_entry(subsystem, &rfv_nvmet_subsystems, node)
		if (subsystem->port)
			show_subsystem(seq, subsystem);
	mutex_unlock(&rfv_nvmet_lock);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(served);

static struct pernet_operations namespace_ops = {
	.pre_exit = rfv_nvmet_unserve_all,
};

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.files = {
		{ "serve", serve },
		{ "unserve", unserve },
	},
};

static int __init rfv_nvmet_init(void)
{
	int err;

	rfv_nvmet_room_init();
	err = rfv_counters_init(&rfv_nvmet_counters, NULL, "nvmet", counter_names, RT_COUNTERS);
	if (err)
		return err;
	rfv_nvmet_client = rfv_client_register("nvmet");
	err = PTR_ERR_OR_ZERO(rfv_nvmet_client);
	if (err)
		goto err_counters;
	err = register_pernet_subsys(&namespace_ops);
	if (err)
		goto err_client;
	err = rfv_control_register(&control, KBUILD_MODNAME);
	if (err)
		goto err_namespaces;
	listing = debugfs_create_file("served", 0400, rfv_debugfs_root(), NULL, &served_fops);
	return 0;

err_namespaces:
	unregister_pernet_subsys(&namespace_ops);
err_client:
	rfv_client_unregister(rfv_nvmet_client);
err_counters:
	rfv_counters_destroy(&rfv_nvmet_counters);
	return err;
}

static void __exit rfv_nvmet_exit(void)
{
	debugfs_remove(listing);
	rfv_control_unregister(&control);
	unregister_pernet_subsys(&namespace_ops);
	rfv_client_unregister(rfv_nvmet_client);
	rfv_counters_destroy(&rfv_nvmet_counters);
	xa_destroy(&rfv_nvmet_controllers);
}

module_init(rfv_nvmet_init);
module_exit(rfv_nvmet_exit);
MODULE_DESCRIPTION("Refverbs NVMe over RDMA target");
MODULE_LICENSE("GPL");
