// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fault injection from user space. The rules are listed in debugfs, as
 * refverbs/faults, and changed in /sys/kernel/config/rfv_soft:
 *
 *	fault_add	"DEVICE ACTION PACKET NTH RATE SEED DELAY_MS"
 *	fault_clear	"DEVICE"
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <refverbs/control.h>
#include <refverbs/diag.h>

#include "fault.h"

static struct dentry *listing;

DEFINE_SHOW_ATTRIBUTE(rfv_faults);

static int fault_add(struct rfv_words *words)
{
	const char *name = rfv_word(words);
	struct rfv_device *device;
	struct rfv_fault fault = {};
	int err;

	fault.action = rfv_word_choice(words, rfv_fault_action_names,
				       ARRAY_SIZE(rfv_fault_action_names));
	fault.packet = rfv_word(words);
	fault.nth = rfv_word_number(words, 0, UINT_MAX);
	fault.rate = rfv_word_number(words, 0, UINT_MAX);
	fault.seed = rfv_word_number(words, 0, U64_MAX);
	fault.delay_ms = rfv_word_number(words, 0, UINT_MAX);
	if (rfv_words_end(words))
		return -EINVAL;

	device = rfv_device_find(name);
	err = PTR_ERR_OR_ZERO(device) ?: rfv_fault_add(device, &fault);
	rfv_device_put(device);
	return err;
}

static int fault_clear(struct rfv_words *words)
{
	const char *name = rfv_word(words);
	struct rfv_device *device;

	if (rfv_words_end(words))
		return -EINVAL;
	device = rfv_device_find(name);
	if (IS_ERR(device))
		return PTR_ERR(device);
	rfv_fault_clear(device);
	rfv_device_put(device);
	return 0;
}

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.files = {
		{ "fault_add", fault_add },
		{ "fault_clear", fault_clear },
	},
};

int rfv_fault_control_init(void)
{
	int err = rfv_control_register(&control, KBUILD_MODNAME);

	if (err)
		return err;
	listing = debugfs_create_file("faults", 0400, rfv_debugfs_root(), NULL, &rfv_faults_fops);
	return 0;
}

void rfv_fault_control_exit(void)
{
	debugfs_remove(listing);
	rfv_control_unregister(&control);
}
