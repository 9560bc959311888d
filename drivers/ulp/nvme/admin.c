// SPDX-License-Identifier: GPL-2.0-only
/*
 * The commands of an association's work: bring-up and keep-alive. They run one
 * at a time, in a queue's first slot, and every field of an answer is checked
 * before it sizes anything.
 */
#include <linux/delay.h>
#include <linux/slab.h>

#include "nvme.h"

#define SGLS_KEYED		BIT(2)
#define SGLS_OFFSET		BIT(20)
#define CONNECT_NEEDS_AUTH	GENMASK(18, 17)
#define FLBAS_FORMAT		GENMASK(3, 0)
#define FLBAS_FORMAT_HIGH	GENMASK(6, 5)
#define READY_POLL_MS		10

/* The slot that the work uses. */
static struct rn_slot *slot_of(struct rn_association *association, u16 qid)
{
	return association->queues[qid].slots;
}

/* Runs the slot's command, with the first @length bytes of the buffer as its data. */
static int execute(struct rn_slot *slot, u32 length)
{
	struct rn_association *association = slot->queue->association;
	int err;

	if (length) {
		sg_init_one(slot->first, association->buffer, length);
		err = rfv_nvme_command_map(slot, slot->first, 1);
		if (err)
			return err;
	}
	rfv_nvme_command_post(slot);
	return rfv_nvme_wait(association) ?: slot->status ? -EREMOTEIO : 0;
}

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

static int connect_queue(struct rn_association *association, u16 qid)
{
	const struct rn_options *options = &association->disk->options;
	struct nvmf_connect_data *data = association->buffer;
	struct nvmf_connect_command *command;
	struct rn_slot *slot;
	int err;

	err = rfv_nvme_queue_connect(association, qid);
	if (err)
		return err;

	memset(data, 0, sizeof(*data));
	data->hostid = association->disk->hostid;
	data->cntlid = cpu_to_le16(qid ? association->cntlid : NVME_CNTLID_DYNAMIC);
	strscpy(data->subsysnqn, options->nqn, sizeof(data->subsysnqn));
	strscpy(data->hostnqn, options->hostnqn, sizeof(data->hostnqn));

	slot = slot_of(association, qid);
	command = &rfv_nvme_command_begin(slot)->connect;
	command->opcode = nvme_fabrics_command;
	command->fctype = nvme_fabrics_type_connect;
	command->qid = cpu_to_le16(qid);
	command->sqsize = cpu_to_le16(qid ? association->shape.depth : NVME_AQ_DEPTH - 1);
	command->kato = cpu_to_le32(qid ? 0 : options->keep_alive * MSEC_PER_SEC);
	err = execute(slot, sizeof(*data));
	if (err)
		return err == -EREMOTEIO ? connect_error(slot, qid) : err;
	if (slot->result & CONNECT_NEEDS_AUTH)
		return -EPROTONOSUPPORT;

	if (qid)
		association->queues[qid].max_inline = association->max_inline;
	else
		association->cntlid = slot->result;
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
	return execute(slot, 0);
}

static int set_property(struct rn_slot *slot, u32 offset, u32 value)
{
	struct nvmf_property_set_command *command = &rfv_nvme_command_begin(slot)->prop_set;

	command->opcode = nvme_fabrics_command;
	command->fctype = nvme_fabrics_type_property_set;
	command->offset = cpu_to_le32(offset);
	command->value = cpu_to_le64(value);
	return execute(slot, 0);
}

static int enable_controller(struct rn_association *association)
{
	unsigned long deadline = jiffies + association->disk->options.keep_alive * HZ;
	struct rn_slot *slot = slot_of(association, 0);
	int err;

	err = get_property(slot, NVME_REG_CAP);
	if (err)
		return err;
	/* The units of the transfer limit below depend on a smallest page of 4 KiB. */
	if (NVME_CAP_MPSMIN(slot->result))
		return -EPROTONOSUPPORT;
	association->shape.depth = min_t(u32, NVME_CAP_MQES(slot->result), RN_MAX_DEPTH);

	err = set_property(slot, NVME_REG_CC, NVME_CC_ENABLE | NVME_CC_IOSQES | NVME_CC_IOCQES);
	while (!err) {
		err = get_property(slot, NVME_REG_CSTS);
		if (err || slot->result & NVME_CSTS_RDY)
			break;
		if (slot->result & NVME_CSTS_CFS)
			return -EREMOTEIO;
		if (time_after(jiffies, deadline))
			return -ETIMEDOUT;
		msleep(READY_POLL_MS);
	}
	return err;
}

static int identify(struct rn_association *association, u8 what, u32 nsid)
{
	struct rn_slot *slot = slot_of(association, 0);
	struct nvme_identify *command = &rfv_nvme_command_begin(slot)->identify;

	memset(association->buffer, 0, NVME_IDENTIFY_DATA_SIZE);
	command->opcode = nvme_admin_identify;
	command->cns = what;
	command->nsid = cpu_to_le32(nsid);
	return execute(slot, NVME_IDENTIFY_DATA_SIZE);
}

static int identify_controller(struct rn_association *association)
{
	const struct rfv_device_attr *device =
		rfv_device_attr_of(rfv_device_of(association->queues[0].conn));
	const struct nvme_id_ctrl *id = association->buffer;
	struct rn_shape *shape = &association->shape;
	u64 capsule, limit;
	int err;

	err = identify(association, NVME_ID_CNS_CTRL, 0);
	if (err)
		return err;
	if (id->maxcmd)
		shape->depth = min_t(u32, shape->depth, le16_to_cpu(id->maxcmd));
	shape->depth = min(shape->depth, device->max_depth / 2);
	if (!shape->depth || !(le32_to_cpu(id->sgls) & SGLS_KEYED))
		return -EPROTONOSUPPORT;

	limit = min_t(u64, RN_MAX_TRANSFER, (u64)(device->max_mr_pages - 1) * PAGE_SIZE);
	if (id->mdts)
		limit = min(limit, (u64)SZ_4K << min_t(u8, id->mdts, 32));
	if (limit < PAGE_SIZE)
		return -EPROTONOSUPPORT;
	shape->max_transfer = limit;
	shape->write_cache = id->vwc & NVME_CTRL_VWC_PRESENT;
	shape->discard = le16_to_cpu(id->oncs) & NVME_CTRL_ONCS_DSM;

	capsule = 16ULL * le32_to_cpu(id->ioccsz);
	if (le32_to_cpu(id->sgls) & SGLS_OFFSET && !id->icdoff &&
	    capsule > sizeof(struct nvme_command))
		association->max_inline = min(capsule - sizeof(struct nvme_command), limit);
	return 0;
}

static int identify_namespace(struct rn_association *association)
{
	const struct rn_disk *disk = association->disk;
	const struct nvme_id_ns *id = association->buffer;
	struct rn_shape *shape = &association->shape;
	const struct nvme_lbaf *format;
	u64 blocks;
	int err;

	shape->nsid = disk->shape.nsid ?: disk->options.nsid;
	if (!shape->nsid) {
		err = identify(association, NVME_ID_CNS_NS_ACTIVE_LIST, 0);
		if (err)
			return err;
		shape->nsid = le32_to_cpup(association->buffer);
	}
	if (!shape->nsid || shape->nsid == NVME_NSID_ALL)
		return -ENXIO;
	err = identify(association, NVME_ID_CNS_NS, shape->nsid);
	if (err)
		return err == -EREMOTEIO ? -ENXIO : err;
	blocks = le64_to_cpu(id->nsze);
	if (!blocks)
		return -ENXIO;

	format = &id->lbaf[id->flbas & FLBAS_FORMAT];
	if (id->flbas & FLBAS_FORMAT_HIGH || format->ms || format->ds < SECTOR_SHIFT ||
	    format->ds > PAGE_SHIFT || blocks > S64_MAX >> format->ds)
		return -EMEDIUMTYPE;
	shape->block_size = 1 << format->ds;
	shape->sectors = blocks << (format->ds - SECTOR_SHIFT);
	shape->read_only = id->nsattr & NVME_NS_ATTR_RO;
	memcpy(shape->nguid, id->nguid, sizeof(shape->nguid));
	memcpy(shape->eui64, id->eui64, sizeof(shape->eui64));
	return 0;
}

/* Linux's target names a namespace by this alone. Before NVMe 1.3 the command fails. */
static int identify_uuid(struct rn_association *association)
{
	int err = identify(association, NVME_ID_CNS_NS_DESC_LIST, association->shape.nsid);
	const struct nvme_ns_id_desc *desc;
	size_t at;

	if (err)
		return err == -EREMOTEIO ? 0 : err;
	for (at = 0; at + sizeof(*desc) + UUID_SIZE <= NVME_IDENTIFY_DATA_SIZE;
	     at += sizeof(*desc) + desc->nidl) {
		desc = association->buffer + at;
		if (!desc->nidl)
			break;
		if (desc->nidt == NVME_NIDT_UUID && desc->nidl == UUID_SIZE)
			import_uuid(&association->shape.uuid, (const u8 *)(desc + 1));
	}
	return 0;
}

static int set_queue_count(struct rn_association *association)
{
	u32 wanted = association->disk->shape.nr_queues ?: num_online_cpus();
	struct rn_slot *slot = slot_of(association, 0);
	struct nvme_features *command = &rfv_nvme_command_begin(slot)->features;
	int err;

	/* Each half is a count less one: submission queues, and completion queues. */
	command->opcode = nvme_admin_set_features;
	command->fid = cpu_to_le32(NVME_FEAT_NUM_QUEUES);
	command->dword11 = cpu_to_le32((wanted - 1) << 16 | (wanted - 1));
	err = execute(slot, 0);
	if (err)
		return err;
	association->shape.nr_queues = min3(wanted, lower_16_bits(slot->result) + 1U,
					    upper_16_bits((u32)slot->result) + 1U);
	return 0;
}

int rfv_nvme_keep_alive(struct rn_association *association)
{
	struct rn_slot *slot = slot_of(association, 0);

	rfv_nvme_command_begin(slot)->common.opcode = nvme_admin_keep_alive;
	return execute(slot, 0);
}

/* Connects every queue, and fills in the association's shape. */
int rfv_nvme_bring_up(struct rn_association *association)
{
	unsigned int qid;
	int err;

	association->buffer = kmalloc(NVME_IDENTIFY_DATA_SIZE, GFP_KERNEL);
	if (!association->buffer)
		return -ENOMEM;
	err = connect_queue(association, 0) ?: enable_controller(association) ?:
	      identify_controller(association) ?: identify_namespace(association) ?:
	      identify_uuid(association) ?: set_queue_count(association);
	/* With many queues, the controller's patience could run out on the way. */
	for (qid = 1; !err && qid <= association->shape.nr_queues; qid++)
		err = connect_queue(association, qid) ?: rfv_nvme_keep_alive(association);
	return err;
}
