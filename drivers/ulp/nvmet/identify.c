// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a controller says of itself and of its namespaces.
 */
#include <linux/siphash.h>
#include <linux/string.h>

#include "nvmet.h"

#define MODEL			"Refverbs"
#define CMIC_MANY_CONTROLLERS	BIT(1)
#define FRMW_ONE_FIXED_SLOT	(BIT(0) | BIT(1))
#define LPA_EFFECTS		BIT(1)
#define LPA_OFFSETS		BIT(2)
#define VWC_NO_FLUSH_OF_ALL	BIT(2)
#define SGLS_SUPPORTED		(BIT(0) | BIT(2) | BIT(20))	/* keyed ones; offsets */
#define NSFEAT_OPTPERF		BIT(4)
#define KAS_UNIT_MS		100

static_assert(NVME_IDENTIFY_DATA_SIZE <= RT_BODY_SIZE);

static void fill_text(char *field, size_t size, const char *text)
{
	memcpy_and_pad(field, size, text, strlen(text), ' ');
}

static void describe_controller(const struct rt_controller *controller, struct nvme_id_ctrl *id)
{
	const struct rt_subsystem *subsystem = controller->subsystem;
	const char *nqn = subsystem ? subsystem->nqn : NVME_DISC_SUBSYS_NAME;
	char serial[sizeof(id->sn) + 1];

	/* It follows from the name, so that it is the same after a restart. */
	snprintf(serial, sizeof(serial), "%016llx", siphash(nqn, strlen(nqn), &(siphash_key_t){}));
	fill_text(id->sn, sizeof(id->sn), serial);
	fill_text(id->mn, sizeof(id->mn), MODEL);
	fill_text(id->fr, sizeof(id->fr), RT_FIRMWARE);
	strscpy(id->subnqn, nqn, sizeof(id->subnqn));
	id->cntlid = cpu_to_le16(controller->id);
	id->ver = cpu_to_le32(RT_VERSION);
	id->cntrltype = subsystem ? NVME_CTRL_IO : NVME_CTRL_DISC;
	id->mdts = ilog2(RT_MAX_TRANSFER / SZ_4K);
	id->lpa = LPA_OFFSETS;
	id->kas = cpu_to_le16(RT_KEEP_ALIVE_STEP_MS / KAS_UNIT_MS);
	id->maxcmd = cpu_to_le16(RT_MAX_DEPTH);
	id->sgls = cpu_to_le32(SGLS_SUPPORTED);
	if (!subsystem)
		return;

	id->cmic = CMIC_MANY_CONTROLLERS;
	id->oaes = cpu_to_le32(NVME_AEN_CFG_NS_ATTR);
	id->ctratt = cpu_to_le32(NVME_CTRL_ATTR_HID_128_BIT);
	id->frmw = FRMW_ONE_FIXED_SLOT;
	id->lpa |= LPA_EFFECTS;
	id->sqes = NVME_NVM_IOSQES << 4 | NVME_NVM_IOSQES;
	id->cqes = NVME_NVM_IOCQES << 4 | NVME_NVM_IOCQES;
	id->nn = cpu_to_le32(subsystem->namespaces[subsystem->nr_namespaces - 1].nsid);
	id->oncs = cpu_to_le16(NVME_CTRL_ONCS_DSM | NVME_CTRL_ONCS_WRITE_ZEROES);
	/* A disk's cache can be turned on at any time, so hosts are always told to flush. */
	id->vwc = NVME_CTRL_VWC_PRESENT | VWC_NO_FLUSH_OF_ALL;
	id->ioccsz = cpu_to_le32((sizeof(struct nvme_command) + RT_BODY_SIZE) / 16);
	id->iorcsz = cpu_to_le32(sizeof(struct nvme_completion) / 16);
	id->msdbd = 1;
}

/* A size in blocks, less one. */
static __le16 blocks_in(const struct rt_namespace *ns, unsigned int bytes)
{
	return cpu_to_le16(clamp_t(unsigned int, bytes >> ns->shift, 1, SZ_64K) - 1);
}

static void describe_namespace(const struct rt_namespace *ns, struct nvme_id_ns *id)
{
	id->nsze = cpu_to_le64(bdev_nr_bytes(ns->bdev) >> ns->shift);
	id->ncap = id->nsze;
	id->nuse = id->nsze;
	id->nmic = NVME_NS_NMIC_SHARED;
	id->nsattr = bdev_read_only(ns->bdev) ? NVME_NS_ATTR_RO : 0;
	id->lbaf[0].ds = ns->shift;
	memcpy(id->nguid, &ns->uuid, sizeof(id->nguid));

	id->nsfeat = NVME_NS_FEAT_ATOMICS | NSFEAT_OPTPERF;
	id->nawun = blocks_in(ns, bdev_physical_block_size(ns->bdev));
	id->nawupf = id->nawun;
	id->npwg = id->nawun;
	id->npwa = id->nawun;
	id->npdg = blocks_in(ns, bdev_discard_granularity(ns->bdev));
	id->npda = id->npdg;
	id->nows = blocks_in(ns, bdev_io_opt(ns->bdev));
}

static void list_names(const struct rt_namespace *ns, void *data)
{
	static const u8 types[] = { NVME_NIDT_UUID, NVME_NIDT_NGUID };

	for (unsigned int i = 0; i < ARRAY_SIZE(types); i++) {
		struct nvme_ns_id_desc *desc = data;

		desc->nidt = types[i];
		desc->nidl = UUID_SIZE;
		data += sizeof(*desc);
		memcpy(data, &ns->uuid, UUID_SIZE);
		data += UUID_SIZE;
	}
}

static u16 list_namespaces(const struct rt_subsystem *subsystem, u32 after, __le32 *list)
{
	if (after >= NVME_NSID_ALL - 1)
		return RT_INVALID_NS;
	for (unsigned int i = 0; i < subsystem->nr_namespaces; i++) {
		const struct rt_namespace *ns = &subsystem->namespaces[i];

		if (ns->nsid > after && rfv_nvmet_namespace_is_present(ns))
			*list++ = cpu_to_le32(ns->nsid);
	}
	return 0;
}

static u16 describe(const struct rt_controller *controller, const struct nvme_identify *what,
		    void *data)
{
	struct rt_subsystem *subsystem = controller->subsystem;
	u32 nsid = le32_to_cpu(what->nsid);
	struct rt_namespace *ns;

	if (what->cns == NVME_ID_CNS_CTRL) {
		describe_controller(controller, data);
		return 0;
	}
	if (!subsystem)
		return RT_INVALID_FIELD;

	ns = rfv_nvmet_namespace_find(subsystem, what->nsid);
	switch (what->cns) {
	case NVME_ID_CNS_NS:
		/* One that could exist and does not is all zeroes. */
		if (ns)
			describe_namespace(ns, data);
		return nsid && nsid <= subsystem->namespaces[subsystem->nr_namespaces - 1].nsid ?
		       0 : RT_INVALID_NS;
	case NVME_ID_CNS_NS_ACTIVE_LIST:
		return list_namespaces(subsystem, nsid, data);
	case NVME_ID_CNS_NS_DESC_LIST:
		if (ns)
			list_names(ns, data);
		return ns ? 0 : RT_INVALID_NS;
	case NVME_ID_CNS_CS_CTRL:
		((struct nvme_id_ctrl_nvm *)data)->wzsl = ilog2(RT_MAX_ZEROES / SZ_4K);
		return what->csi == NVME_CSI_NVM ? 0 : RT_INVALID_FIELD;
	default:
		return RT_INVALID_FIELD;
	}
}

static void identify(struct rfv_call *call)
{
	u16 status = describe(rt_controller_of(call), call->header, call->body);

	if (status)
		rfv_nvmet_refuse(call, status);
	else
		rfv_nvmet_answer_with_data(call);
}

void rfv_nvmet_identify(struct rfv_call *call)
{
	rfv_nvmet_with_data(call, NVME_IDENTIFY_DATA_SIZE, identify);
}
