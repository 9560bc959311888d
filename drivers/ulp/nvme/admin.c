// SPDX-License-Identifier: GPL-2.0-only
/*
 * The commands by which an association's work runs its controller, one at a time.
 */
#include <linux/delay.h>

#include "nvme.h"

#define CONNECT_NEEDS_AUTH	GENMASK(18, 17)
#define CC_RUNNING		(NVME_CC_ENABLE | NVME_CC_IOSQES | NVME_CC_IOCQES)
#define STATUS_POLL_MS		10
#define FLUSH_RETRY_MS		100

static int connect_error(const struct rn_slot *slot, u16 qid)
{
	switch (slot->status & RN_STATUS_CODE) {
	case NVME_SC_CONNECT_INVALID_PARAM:
		return qid ? -EREMOTEIO : -ENOENT;
	case NVME_SC_CONNECT_INVALID_HOST:
		return -EPERM;
	default:
		return -EREMOTEIO;
	}
}

/* Connects a queue, and introduces us on it. */
int rfv_nvme_connect(struct rn_association *association, u16 qid)
{
	const struct rn_options *options = &association->disk->options;
	struct rn_controller *controller = &association->controller;
	struct nvmf_connect_data *data = association->buffer;
	struct rn_queue *queue = &association->queues[qid];
	struct nvmf_connect_command *command;
	int err;

	err = rfv_nvme_queue_connect(association, qid);
	if (err)
		return err;

	memset(data, 0, sizeof(*data));
	data->hostid = options->hostid;
	data->cntlid = cpu_to_le16(qid ? controller->id : NVME_CNTLID_DYNAMIC);
	strscpy(data->subsysnqn, options->nqn, sizeof(data->subsysnqn));
	strscpy(data->hostnqn, options->hostnqn, sizeof(data->hostnqn));

	command = &rfv_nvme_command_begin(queue->slots)->connect;
	command->opcode = nvme_fabrics_command;
	command->fctype = nvme_fabrics_type_connect;
	command->qid = cpu_to_le16(qid);
	command->sqsize = cpu_to_le16(qid ? queue->depth : NVME_AQ_DEPTH - 1);
	command->kato = cpu_to_le32(qid ? 0 : options->keep_alive * MSEC_PER_SEC);
	err = rfv_nvme_execute(queue->slots, sizeof(*data));
	if (err)
		return err == -EREMOTEIO ? connect_error(queue->slots, qid) : err;
	if (queue->slots->result & CONNECT_NEEDS_AUTH)
		return -EPROTONOSUPPORT;

	if (qid)
		queue->max_inline = controller->max_inline;
	else
		controller->id = queue->slots->result;
	return 0;
}

/* The value is the slot's result. */
static int get_property(struct rn_slot *slot, u32 offset)
{
	struct nvmf_property_get_command *command = &rfv_nvme_command_begin(slot)->prop_get;

	command->opcode = nvme_fabrics_command;
	command->fctype = nvme_fabrics_type_property_get;
	command->attrib = offset == NVME_REG_CAP;	/* the one of 8 bytes */
	command->offset = cpu_to_le32(offset);
	return rfv_nvme_execute(slot, 0);
}

static int set_property(struct rn_slot *slot, u32 offset, u32 value)
{
	struct nvmf_property_set_command *command = &rfv_nvme_command_begin(slot)->prop_set;

	command->opcode = nvme_fabrics_command;
	command->fctype = nvme_fabrics_type_property_set;
	command->offset = cpu_to_le32(offset);
	command->value = cpu_to_le64(value);
	return rfv_nvme_execute(slot, 0);
}

/* Leaves CSTS as the admin slot's result. Fails if the controller has. */
int rfv_nvme_read_status(struct rn_association *association)
{
	struct rn_slot *slot = rn_admin_slot(association);
	int err = get_property(slot, NVME_REG_CSTS);

	if (err)
		return err;
	association->paused = slot->result & NVME_CSTS_PP;
	return slot->result & NVME_CSTS_CFS ? -EREMOTEIO : 0;
}

static int await_status(struct rn_association *association, u32 mask, u32 value, u32 seconds)
{
	unsigned long deadline = jiffies + seconds * HZ;
	int err;

	while (!(err = rfv_nvme_read_status(association)) &&
	       (rn_admin_slot(association)->result & mask) != value) {
		if (time_is_before_jiffies(deadline))
			return -ETIMEDOUT;
		msleep(STATUS_POLL_MS);
	}
	return err;
}

/* Starts the controller, and gives it as long as it asks for to get ready. */
int rfv_nvme_enable(struct rn_association *association)
{
	const struct rn_options *options = &association->disk->options;
	struct rn_slot *slot = rn_admin_slot(association);
	u32 half_seconds;
	u64 capabilities;
	int err;

	err = get_property(slot, NVME_REG_CAP);
	if (err)
		return err;
	capabilities = slot->result;
	/* The units of the transfer limits depend on a smallest page of 4 KiB. */
	if (NVME_CAP_MPSMIN(capabilities))
		return -EPROTONOSUPPORT;
	association->controller.depth = NVME_CAP_MQES(capabilities);

	half_seconds = NVME_CAP_TIMEOUT(capabilities);
	if (capabilities & NVME_CAP_CRMS_CRWMS) {
		err = get_property(slot, NVME_REG_CRTO);
		if (err)
			return err;
		half_seconds = max_t(u32, half_seconds, NVME_CRTO_CRWMT(slot->result));
	}
	return set_property(slot, NVME_REG_CC, CC_RUNNING) ?:
	       await_status(association, NVME_CSTS_RDY, NVME_CSTS_RDY,
			    max(min(DIV_ROUND_UP(half_seconds, 2), options->reconnect_limit),
				options->keep_alive));
}

/* What the controller grants is the admin slot's result. */
int rfv_nvme_set_feature(struct rn_association *association, u32 feature, u32 value)
{
	struct rn_slot *slot = rn_admin_slot(association);
	struct nvme_features *command = &rfv_nvme_command_begin(slot)->features;

	command->opcode = nvme_admin_set_features;
	command->fid = cpu_to_le32(feature);
	command->dword11 = cpu_to_le32(value);
	return rfv_nvme_execute(slot, 0);
}

int rfv_nvme_read_log(struct rn_association *association, u8 page, u8 option, u32 length)
{
	struct rn_slot *slot = rn_admin_slot(association);
	struct nvme_get_log_page_command *command = &rfv_nvme_command_begin(slot)->get_log_page;

	command->opcode = nvme_admin_get_log_page;
	command->nsid = cpu_to_le32(NVME_NSID_ALL);
	command->lid = page;
	command->lsp = option;
	command->numdl = cpu_to_le16(length / sizeof(u32) - 1);
	return rfv_nvme_execute(slot, length);
}

int rfv_nvme_keep_alive(struct rn_association *association)
{
	struct rn_slot *slot = rn_admin_slot(association);

	rfv_nvme_command_begin(slot)->common.opcode = nvme_admin_keep_alive;
	return rfv_nvme_execute(slot, 0);
}

/* No block request is left, so any slot is free. A flush may outlast the keep-alive. */
static int flush_once(struct rn_association *association, unsigned long deadline)
{
	struct rn_slot *slot = association->queues[1].slots;
	struct nvme_common_command *command = &rfv_nvme_command_begin(slot)->common;
	int err;

	command->opcode = nvme_cmd_flush;
	command->nsid = cpu_to_le32(association->ns.nsid);
	err = rfv_nvme_start(slot, 0);
	while (!err) {
		err = rfv_nvme_await(slot, rn_keep_alive_interval(association));
		if (err != -ETIMEDOUT || time_is_before_jiffies(deadline))
			break;
		err = rfv_nvme_keep_alive(association);
	}
	return err;
}

static int flush(struct rn_association *association)
{
	unsigned long deadline = jiffies + association->disk->options.io_timeout * HZ;
	const struct rn_slot *slot = association->queues[1].slots;
	int err;

	while ((err = flush_once(association, deadline)) == -EREMOTEIO &&
	       rn_status_is_away(slot->status) && time_is_after_jiffies(deadline)) {
		msleep(FLUSH_RETRY_MS);
		err = rfv_nvme_keep_alive(association);
		if (err)
			break;
	}
	return err;
}

/* Makes all that was written durable, and tells the controller that we are going. */
int rfv_nvme_shut_down(struct rn_association *association)
{
	int flushed = READ_ONCE(association->disk->unflushed) ? flush(association) : 0;
	int err;

	if (flushed && flushed != -EREMOTEIO)
		return flushed;
	err = set_property(rn_admin_slot(association), NVME_REG_CC,
			   CC_RUNNING | NVME_CC_SHN_NORMAL) ?:
	      await_status(association, NVME_CSTS_SHST_MASK, NVME_CSTS_SHST_CMPLT,
			   association->disk->options.io_timeout);
	return flushed ?: err;
}
