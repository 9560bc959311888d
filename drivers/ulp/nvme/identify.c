// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a controller says of itself and of our namespace. It is not trusted, so every
 * field is checked before it sizes anything.
 */
#include <linux/log2.h>
#include <refverbs/compat.h>

#include "nvme.h"

#define SGLS_KEYED		BIT(2)
#define SGLS_OFFSET		BIT(20)
#define NSFEAT_OPTPERF		BIT(4)
#define FLBAS_FORMAT		GENMASK(3, 0)
#define FLBAS_FORMAT_HIGH	GENMASK(6, 5)
#define KAS_UNIT_MS		100
#define MAX_COMMAND_BLOCKS	SZ_64K
/* The command quiesce time, in ms, from NVMe 2.1. The kernel's structure lacks it. */
#define CQT_OFFSET		386
/* Nothing can cut the quiet time short, so a controller may not add more than this to it. */
#define MAX_EXTRA_QUIET_MS	(180 * MSEC_PER_SEC)
#define NOTICES			(NVME_AEN_CFG_NS_ATTR | NVME_AEN_CFG_FW_ACT | \
				 NVME_AEN_CFG_ANA_CHANGE)

static int identify(struct rn_association *association, u8 what, u32 nsid)
{
	struct rn_slot *slot = rn_admin_slot(association);
	struct nvme_identify *command = &rfv_nvme_command_begin(slot)->identify;

	memset(association->buffer, 0, NVME_IDENTIFY_DATA_SIZE);
	command->opcode = nvme_admin_identify;
	command->cns = what;
	command->nsid = cpu_to_le32(nsid);
	return rfv_nvme_execute(slot, NVME_IDENTIFY_DATA_SIZE);
}

/* A limit that is 4 KiB times two to @power, where 0 means none. */
static u32 limit_of(u8 power, u32 our_limit)
{
	return power ? min_t(u64, (u64)SZ_4K << min_t(u8, power, 32), our_limit) : our_limit;
}

/*
 * A controller notices our silence within two keep-alive timeouts, or three if any traffic
 * counts as a keep-alive, and then ends its commands within the quiesce time (NVMe TP4129).
 */
static u32 quiet_time(const struct nvme_id_ctrl *id, u32 keep_alive)
{
	u32 step = max_t(u32, le16_to_cpu(id->kas), 1) * KAS_UNIT_MS;
	u32 timeouts = le32_to_cpu(id->ctratt) & NVME_CTRL_ATTR_TBKAS ? 3 : 2;

	return timeouts * roundup(keep_alive * MSEC_PER_SEC, step) +
	       get_unaligned_le16((const u8 *)id + CQT_OFFSET);
}

/* The limits of discards and of zeroes. A controller that lacks this page has none. */
static int identify_command_set(struct rn_association *association)
{
	struct rn_controller *controller = &association->controller;
	const struct nvme_id_ctrl_nvm *id = association->buffer;
	int err;

	if (controller->version < NVME_VS(1, 2, 0))
		return 0;
	err = identify(association, NVME_ID_CNS_CS_CTRL, 0);
	if (err)
		return err == -EREMOTEIO ? 0 : err;
	if (id->dmrsl)
		controller->discard_blocks = le32_to_cpu(id->dmrsl);
	if (id->wzsl)
		controller->max_zeroes = limit_of(id->wzsl, RN_MAX_DISCARD);
	return 0;
}

int rfv_nvme_identify_controller(struct rn_association *association)
{
	const struct rfv_device_attr *device =
		rfv_device_attr_of(rfv_device_of(association->queues[0].conn));
	struct rn_controller *controller = &association->controller;
	const struct nvme_id_ctrl *id = association->buffer;
	u32 keep_alive = association->disk->options.keep_alive;
	u32 limit, commands, quiet_ms;
	u64 capsule;
	int err;

	err = identify(association, NVME_ID_CNS_CTRL, 0);
	if (err)
		return err;
	if (id->maxcmd)
		controller->depth = min_t(u32, controller->depth, le16_to_cpu(id->maxcmd));
	controller->depth = min(controller->depth, device->max_depth / 2);
	limit = limit_of(id->mdts, min_t(u64, RN_MAX_TRANSFER,
					 (u64)(device->max_mr_pages - 1) * PAGE_SIZE));
	quiet_ms = quiet_time(id, keep_alive);
	if (!controller->depth || limit < PAGE_SIZE || !(le32_to_cpu(id->sgls) & SGLS_KEYED) ||
	    quiet_ms > 3 * keep_alive * MSEC_PER_SEC + MAX_EXTRA_QUIET_MS)
		return -EPROTONOSUPPORT;
	controller->max_transfer = limit;

	capsule = 16ULL * le32_to_cpu(id->ioccsz);
	if (le32_to_cpu(id->sgls) & SGLS_OFFSET && !id->icdoff &&
	    capsule > sizeof(struct nvme_command))
		controller->max_inline = min_t(u64, capsule - sizeof(struct nvme_command), limit);

	commands = le16_to_cpu(id->oncs);
	controller->version = le32_to_cpu(id->ver);
	controller->atomic_blocks = le16_to_cpu(id->awupf) + 1;
	controller->discard_blocks = commands & NVME_CTRL_ONCS_DSM ? U32_MAX : 0;
	controller->max_zeroes = commands & NVME_CTRL_ONCS_WRITE_ZEROES ? limit : 0;
	controller->notices = le32_to_cpu(id->oaes) & NOTICES;
	controller->quiet_ms = quiet_ms;
	controller->ana_groups = id->cmic & NVME_CTRL_CMIC_ANA ? le32_to_cpu(id->nanagrpid) : 0;
	controller->write_cache = id->vwc & NVME_CTRL_VWC_PRESENT;
	return identify_command_set(association);
}

/* So many blocks, in bytes; or as many as come to no more than the largest request. */
static u32 bytes_of(u64 blocks, u8 shift)
{
	return min_t(u64, blocks << shift, RN_MAX_DISCARD);
}

static void read_limits(struct rn_association *association, const struct nvme_id_ns *id, u8 shift)
{
	const struct rn_controller *controller = &association->controller;
	bool has_hints = id->nsfeat & NSFEAT_OPTPERF;
	u32 smallest = has_hints ? le16_to_cpu(id->npwg) + 1 : 1;
	u32 best = has_hints && id->nows ? le16_to_cpu(id->nows) + 1 : 0;
	u32 atomic = controller->atomic_blocks;
	u32 boundary = le16_to_cpu(id->noiob);

	if (id->nabo)
		atomic = 1;
	else if (id->nsfeat & NVME_NS_FEAT_ATOMICS && id->nawupf)
		atomic = le16_to_cpu(id->nawupf) + 1;

	association->ns.limits = (struct rn_limits){
		.block_size = 1 << shift,
		.physical_block_size = bytes_of(rounddown_pow_of_two(min(smallest, atomic)), shift),
		.io_min = bytes_of(smallest, shift),
		.io_opt = bytes_of(best, shift),
		.boundary = is_power_of_2(boundary) ? bytes_of(boundary, shift) : 0,
		.max_transfer = min(controller->max_transfer, association->max_transfer),
		.max_discard = bytes_of(controller->discard_blocks, shift),
		.max_zeroes = bytes_of(min_t(u32, controller->max_zeroes >> shift,
					     MAX_COMMAND_BLOCKS), shift),
		.nr_queues = association->nr_queues,
		.write_cache = controller->write_cache,
	};
}

static enum rn_presence read_namespace(struct rn_association *association)
{
	const struct nvme_id_ns *id = association->buffer;
	const struct nvme_lbaf *format = &id->lbaf[id->flbas & FLBAS_FORMAT];
	struct rn_namespace *ns = &association->ns;
	u64 blocks = le64_to_cpu(id->nsze);

	if (!blocks)
		return RN_ABSENT;
	if (id->flbas & FLBAS_FORMAT_HIGH || format->ms || format->ds < SECTOR_SHIFT ||
	    format->ds > PAGE_SHIFT || blocks > S64_MAX >> format->ds)
		return RN_UNUSABLE;

	ns->sectors = blocks << (format->ds - SECTOR_SHIFT);
	ns->read_only = id->nsattr & NVME_NS_ATTR_RO;
	memcpy(ns->identity.nguid, id->nguid, sizeof(id->nguid));
	memcpy(ns->identity.eui64, id->eui64, sizeof(id->eui64));
	read_limits(association, id, format->ds);
	return RN_PRESENT;
}

static void read_descriptor(struct rn_namespace *ns, const struct nvme_ns_id_desc *desc)
{
	struct rn_identity *identity = &ns->identity;
	const u8 *value = (const u8 *)(desc + 1);

	if (desc->nidt == NVME_NIDT_UUID && desc->nidl == sizeof(identity->uuid))
		memcpy(identity->uuid, value, sizeof(identity->uuid));
	else if (desc->nidt == NVME_NIDT_NGUID && desc->nidl == sizeof(identity->nguid))
		memcpy(identity->nguid, value, sizeof(identity->nguid));
	else if (desc->nidt == NVME_NIDT_EUI64 && desc->nidl == sizeof(identity->eui64))
		memcpy(identity->eui64, value, sizeof(identity->eui64));
	else if (desc->nidt == NVME_NIDT_CSI && *value != NVME_CSI_NVM)
		ns->presence = RN_UNUSABLE;
}

/*
 * Linux's target names a namespace by a descriptor alone. It is also only here that it
 * tells one that is disabled from one that is deleted.
 */
static int identify_descriptors(struct rn_association *association)
{
	struct rn_namespace *ns = &association->ns;
	int err = identify(association, NVME_ID_CNS_NS_DESC_LIST, ns->nsid);
	u16 status = rn_admin_slot(association)->status;
	const struct nvme_ns_id_desc *desc;
	size_t at;

	if (err == -EREMOTEIO) {
		if ((status & RN_STATUS_CODE) == NVME_SC_INVALID_NS)
			ns->presence = RN_ABSENT;
		else if (!(status & RN_STATUS_DO_NOT_RETRY))
			ns->presence = RN_AWAY;
		return 0;
	}
	for (at = 0; !err && at + sizeof(*desc) + UUID_SIZE <= NVME_IDENTIFY_DATA_SIZE;
	     at += sizeof(*desc) + desc->nidl) {
		desc = association->buffer + at;
		if (!desc->nidl)
			break;
		/* It has come back since the last command. */
		if (ns->presence == RN_ABSENT)
			ns->presence = RN_AWAY;
		read_descriptor(ns, desc);
	}
	return err;
}

/*
 * Reading the log also lets its notice come again. If it does not show the group, the
 * answers to requests will tell.
 */
static int read_ana_state(struct rn_association *association, u32 group)
{
	const struct nvme_ana_rsp_hdr *log = association->buffer;
	const struct nvme_ana_group_desc *desc = (const void *)(log + 1);
	u32 count = min_t(u32, association->controller.ana_groups,
			  (NVME_IDENTIFY_DATA_SIZE - sizeof(*log)) / sizeof(*desc));
	int err;

	if (!count)
		return 0;
	err = rfv_nvme_read_log(association, NVME_LOG_ANA, NVME_ANA_LOG_RGO,
				sizeof(*log) + count * sizeof(*desc));
	if (err)
		return err == -EREMOTEIO ? 0 : err;
	for (count = min_t(u32, count, le16_to_cpu(log->ngrps)); count; count--, desc++)
		if (le32_to_cpu(desc->grpid) == group)
			association->ns.standby = desc->state != NVME_ANA_OPTIMIZED &&
						  desc->state != NVME_ANA_NONOPTIMIZED;
	return 0;
}

/* Fills in the association's namespace, which is the first if it has no number yet. */
int rfv_nvme_identify_namespace(struct rn_association *association)
{
	const struct nvme_id_ns *id = association->buffer;
	struct rn_namespace *ns = &association->ns;
	int err;

	*ns = (struct rn_namespace){ .presence = RN_ABSENT, .nsid = ns->nsid };
	if (!ns->nsid) {
		err = identify(association, NVME_ID_CNS_NS_ACTIVE_LIST, 0);
		if (err)
			return err;
		ns->nsid = le32_to_cpup(association->buffer);
	}
	if (!ns->nsid || ns->nsid == NVME_NSID_ALL)
		return 0;

	err = identify(association, NVME_ID_CNS_NS, ns->nsid);
	if (err == -EREMOTEIO) {
		if (!(rn_admin_slot(association)->status & RN_STATUS_DO_NOT_RETRY))
			ns->presence = RN_AWAY;
		return 0;
	}
	if (err)
		return err;
	ns->presence = read_namespace(association);
	err = read_ana_state(association, le32_to_cpu(id->anagrpid));
	if (err || association->controller.version < NVME_VS(1, 3, 0))
		return err;
	return identify_descriptors(association);
}
