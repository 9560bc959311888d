// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reports of misuse, which work on a kernel built without any debugging.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/export.h>

#include "core.h"

struct rfv_counters rfv_core_counters;

static unsigned long rfv_misuse_reported;
static bool rfv_misuse_muted;

/* Count every misuse, and warn at the first of each kind. */
void rfv_misuse(enum rfv_core_counter kind, const char *format, ...)
{
	struct va_format message = { .fmt = format };
	va_list args;

	rfv_count(&rfv_core_counters, kind);
	if (READ_ONCE(rfv_misuse_muted) || test_and_set_bit(kind, &rfv_misuse_reported))
		return;
	va_start(args, format);
	message.va = &args;
	WARN(1, KBUILD_MODNAME ": misuse: %pV\n", &message);
	va_end(args);
}

/* The call fails with a bare -EINVAL, which does not say which limit it was. */
void rfv_report_limit(const struct rfv_client *client, const struct rfv_device *device,
		      const char *what, u32 asked, u32 limit)
{
	pr_notice_ratelimited("%s asks for %s of %u, but %s allows %u\n", client->name,
			      what, asked, device->attr.name, limit);
}

void rfv_misuse_mute(bool mute)
{
	WRITE_ONCE(rfv_misuse_reported, 0);
	WRITE_ONCE(rfv_misuse_muted, mute);
}
EXPORT_SYMBOL_GPL(rfv_misuse_mute);

bool rfv_may_sleep(const char *function)
{
	if (preempt_count() || irqs_disabled() || rcu_preempt_depth()) {
		rfv_misuse(RFV_MISUSE_ATOMIC, "%s sleeps, but the context is atomic", function);
		return false;
	}
	return true;
}
EXPORT_SYMBOL_GPL(rfv_may_sleep);
