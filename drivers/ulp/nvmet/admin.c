// SPDX-License-Identifier: GPL-2.0-only
/*
 * The commands of an admin queue, and the controller's features.
 */
#include "nvmet.h"

#define FEATURE_ID		GENMASK(7, 0)
#define FEATURE_SELECT		GENMASK(10, 8)
#define FEATURE_SAVE		BIT(31)
#define NOT_ABORTED		1
#define DISCOVERY_IDLE_MS	(120 * MSEC_PER_SEC)
#define MAX_KEEP_ALIVE_MS	(7 * 24 * 3600 * MSEC_PER_SEC)

/* What a host gets that asks for a timeout. A discovery controller always has one. */
u32 rfv_nvmet_keep_alive_time(const struct rt_subsystem *subsystem, __le32 asked)
{
	u32 ms = min_t(u32, le32_to_cpu(asked), MAX_KEEP_ALIVE_MS);

	return roundup(ms, RT_KEEP_ALIVE_STEP_MS) ?: subsystem ? 0 : DISCOVERY_IDLE_MS;
}

static u16 get_feature(const struct rt_controller *controller, u8 feature, u32 *value)
{
	if (!controller->subsystem && feature != NVME_FEAT_KATO && feature != NVME_FEAT_ASYNC_EVENT)
		return RT_INVALID_FIELD;

	switch (feature) {
	case NVME_FEAT_NUM_QUEUES:
		/* Each half is a count less one: submission queues, and completion queues. */
		*value = (rt_max_queues() - 1) << 16 | (rt_max_queues() - 1);
		return 0;
	case NVME_FEAT_KATO:
		*value = controller->keep_alive_ms;
		return 0;
	case NVME_FEAT_ASYNC_EVENT:
		*value = controller->notices;
		return 0;
	case NVME_FEAT_VOLATILE_WC:
		*value = 1;
		return 0;
	default:
		return RT_INVALID_FIELD;
	}
}

static u16 set_feature(struct rt_controller *controller, u8 feature, __le32 word)
{
	u32 value = le32_to_cpu(word), unused;
	u16 status = get_feature(controller, feature, &unused);

	if (status)
		return status;
	switch (feature) {
	case NVME_FEAT_NUM_QUEUES:
		if (lower_16_bits(value) == U16_MAX || upper_16_bits(value) == U16_MAX)
			return RT_INVALID_FIELD;
		return controller->connected ? RT_OUT_OF_SEQUENCE : 0;
	case NVME_FEAT_KATO:
		controller->keep_alive_ms = rfv_nvmet_keep_alive_time(controller->subsystem, word);
		rfv_nvmet_set_deadline(controller->admin, controller->keep_alive_ms);
		return 0;
	case NVME_FEAT_ASYNC_EVENT:
		controller->notices = controller->subsystem ? value & NVME_AEN_CFG_NS_ATTR : 0;
		rfv_nvmet_notify(controller);
		return 0;
	default:
		return NVME_SC_FEATURE_NOT_CHANGEABLE | RT_FINAL;
	}
}

/* Both commands answer with the value that is in force. */
static void features(struct rfv_call *call)
{
	struct rt_controller *controller = rt_controller_of(call);
	const struct nvme_features *sqe = call->header;
	u32 word = le32_to_cpu(sqe->fid), value = 0;
	u16 status;

	mutex_lock(&rfv_nvmet_lock);
	if (sqe->opcode == nvme_admin_get_features)
		status = word & FEATURE_SELECT ? RT_INVALID_FIELD : 0;
	else if (word & FEATURE_SAVE)
		status = NVME_SC_FEATURE_NOT_SAVEABLE | RT_FINAL;
	else
		status = set_feature(controller, word & FEATURE_ID, sqe->dword11);
	if (!status)
		status = get_feature(controller, word & FEATURE_ID, &value);
	mutex_unlock(&rfv_nvmet_lock);

	if (status)
		rfv_nvmet_refuse(call, status);
	else
		rfv_nvmet_answer(call, 0, value);
}

void rfv_nvmet_admin(struct rfv_call *call)
{
	switch (((struct nvme_command *)call->header)->common.opcode) {
	case nvme_admin_identify:
		rfv_nvmet_identify(call);
		break;
	case nvme_admin_get_log_page:
		rfv_nvmet_get_log(call);
		break;
	case nvme_admin_get_features:
	case nvme_admin_set_features:
		features(call);
		break;
	case nvme_admin_async_event:
		rfv_nvmet_request_event(call);
		break;
	case nvme_admin_keep_alive:
		rfv_nvmet_answer(call, 0, 0);
		break;
	case nvme_admin_abort_cmd:
		/* A bio cannot be called back, and NVMe lets a controller say so. */
		rfv_nvmet_answer(call, 0, NOT_ABORTED);
		break;
	default:
		rfv_nvmet_refuse(call, RT_INVALID_OPCODE);
	}
}
