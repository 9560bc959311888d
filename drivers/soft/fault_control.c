// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fault injection from user space. The rules are listed in debugfs, as
 * refverbs/faults, and changed in /sys/kernel/config/rfv_soft:
 *
 *	fault_add	"DEVICE ACTION PACKET NTH RATE SEED DELAY_MS"
 *	fault_clear	"DEVICE"
 */
#include <linux/configfs.h>
#include <linux/debugfs.h>
#include <linux/module.h>
#include <refverbs/diag.h>

#include "fault.h"

static struct dentry *listing;

DEFINE_SHOW_ATTRIBUTE(rfv_faults);

static int add_words(char **words)
{
	int action = match_string(rfv_fault_action_names, ARRAY_SIZE(rfv_fault_action_names),
				  words[1]);
	struct rfv_fault fault = { .action = action, .packet = words[2] };
	struct rfv_device *device;
	int err;

	if (action < 0 || kstrtouint(words[3], 10, &fault.nth) ||
	    kstrtouint(words[4], 10, &fault.rate) || kstrtou64(words[5], 10, &fault.seed) ||
	    kstrtouint(words[6], 10, &fault.delay_ms))
		return -EINVAL;

	device = rfv_device_find(words[0]);
	if (IS_ERR(device))
		return PTR_ERR(device);
	err = rfv_fault_add(device, &fault);
	rfv_device_put(device);
	return err;
}

static ssize_t soft_fault_add_store(struct config_item *item, const char *line, size_t length)
{
	int count, err;
	char **words = argv_split(GFP_KERNEL, line, &count);

	if (!words)
		return -ENOMEM;
	err = count == 7 ? add_words(words) : -EINVAL;
	argv_free(words);
	return err ?: length;
}
CONFIGFS_ATTR_WO(soft_, fault_add);

static ssize_t soft_fault_clear_store(struct config_item *item, const char *line, size_t length)
{
	char name[RFV_NAME_MAX + 1];
	struct rfv_device *device;

	if (strscpy(name, line, sizeof(name)) < 0)
		return -ENODEV;
	device = rfv_device_find(strim(name));
	if (IS_ERR(device))
		return PTR_ERR(device);
	rfv_fault_clear(device);
	rfv_device_put(device);
	return length;
}
CONFIGFS_ATTR_WO(soft_, fault_clear);

static struct configfs_attribute *soft_attrs[] = {
	&soft_attr_fault_add,
	&soft_attr_fault_clear,
	NULL
};

static const struct config_item_type soft_type = {
	.ct_owner = THIS_MODULE,
	.ct_attrs = soft_attrs,
};

static struct configfs_subsystem soft_subsystem = {
	.su_mutex = __MUTEX_INITIALIZER(soft_subsystem.su_mutex),
};

int rfv_fault_control_init(void)
{
	int err;

	config_group_init_type_name(&soft_subsystem.su_group, KBUILD_MODNAME, &soft_type);
	err = configfs_register_subsystem(&soft_subsystem);
	if (err)
		return err;
	listing = debugfs_create_file("faults", 0400, rfv_debugfs_root(), NULL, &rfv_faults_fops);
	return 0;
}

void rfv_fault_control_exit(void)
{
	debugfs_remove(listing);
	configfs_unregister_subsystem(&soft_subsystem);
}
