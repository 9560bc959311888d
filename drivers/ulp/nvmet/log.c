// SPDX-License-Identifier: GPL-2.0-only
/*
 * Log pages, the discovery log among them. Each is made whole, and the host gets the part
 * that it asks for, with zeroes past the end.
 */
#include <linux/in.h>
#include <linux/part_stat.h>
#include <refverbs/compat.h>

#include "nvmet.h"

#define RETAIN_EVENT	BIT(7)
#define ERROR_LOG_SIZE	64
#define SMART_UNIT	1000	/* sectors */

static_assert(sizeof(struct nvmf_disc_rsp_page_hdr) == sizeof(struct nvmf_disc_rsp_page_entry));

/* A wildcard port is named by the address that the host has reached it at. */
static void describe_port(struct nvmf_disc_rsp_page_entry *entry, const struct rt_queue *queue)
{
	const struct rfv_device_attr *device = rfv_device_attr_of(rfv_device_of(queue->conn));
	const struct sockaddr_storage *local = &rfv_conn_info_of(queue->conn)->local;
	static const u8 providers[] = {
		[RFV_TRANSPORT_ROCE] = NVMF_RDMA_PRTYPE_ROCEV2,
		[RFV_TRANSPORT_IB] = NVMF_RDMA_PRTYPE_IB,
		[RFV_TRANSPORT_IWARP] = NVMF_RDMA_PRTYPE_IWARP,
	};

	entry->trtype = NVMF_TRTYPE_RDMA;
	entry->adrfam = local->ss_family == AF_INET ? NVMF_ADDR_FAMILY_IP4 : NVMF_ADDR_FAMILY_IP6;
	entry->portid = cpu_to_le16(queue->port->id);
	snprintf(entry->traddr, sizeof(entry->traddr), "%pISc", local);
	/* The port is in the same place in both families. */
	snprintf(entry->trsvcid, sizeof(entry->trsvcid), "%u",
		 ntohs(((const struct sockaddr_in *)local)->sin_port));
	entry->tsas.rdma.qptype = NVMF_RDMA_QPTYPE_CONNECTED;
	entry->tsas.rdma.prtype = providers[device->transport];
	entry->tsas.rdma.cms = NVMF_RDMA_CMS_RDMA_CM;
}

static size_t list_subsystems(const struct rt_queue *queue, struct nvmf_disc_rsp_page_hdr *log)
{
	struct rt_subsystem *subsystem;
	unsigned int count = 0;

	list_for_each_entry(subsystem, &rfv_nvmet_subsystems, node) {
		struct nvmf_disc_rsp_page_entry *entry = &log->entries[count];

		if (subsystem->port != queue->port ||
		    !rfv_nvmet_allows(subsystem, queue->controller->hostnqn))
			continue;
		describe_port(entry, queue);
		entry->subtype = NVME_NQN_NVME;
		entry->cntlid = cpu_to_le16(NVME_CNTLID_DYNAMIC);
		entry->asqsz = cpu_to_le16(NVME_AQ_DEPTH);
		strscpy(entry->subnqn, subsystem->nqn, sizeof(entry->subnqn));
		count++;
	}
	log->genctr = cpu_to_le64(rfv_nvmet_generation);
	log->numrec = cpu_to_le64(count);
	return struct_size(log, entries, count);
}

static void count_traffic(const struct rt_subsystem *subsystem, struct nvme_smart_log *log)
{
	u64 sectors[2] = {}, commands[2] = {};

	for (unsigned int i = 0; i < subsystem->nr_namespaces; i++) {
		for (int way = STAT_READ; way <= STAT_WRITE; way++) {
			sectors[way] += part_stat_read(subsystem->namespaces[i].bdev, sectors[way]);
			commands[way] += part_stat_read(subsystem->namespaces[i].bdev, ios[way]);
		}
	}
	put_unaligned_le64(DIV_ROUND_UP_ULL(sectors[STAT_READ], SMART_UNIT), log->data_units_read);
	put_unaligned_le64(DIV_ROUND_UP_ULL(sectors[STAT_WRITE], SMART_UNIT),
			   log->data_units_written);
	put_unaligned_le64(commands[STAT_READ], log->host_reads);
	put_unaligned_le64(commands[STAT_WRITE], log->host_writes);
	log->avail_spare = 100;
}

static void list_changes(const struct rt_controller *controller, __le32 *log)
{
	for (unsigned int i = 0; i < controller->subsystem->nr_namespaces; i++)
		if (controller->changed & BIT_ULL(i))
			*log++ = cpu_to_le32(controller->subsystem->namespaces[i].nsid);
}

static void list_commands(struct nvme_effects_log *log)
{
	static const u8 admin[] = {
		nvme_admin_get_log_page, nvme_admin_identify, nvme_admin_abort_cmd,
		nvme_admin_set_features, nvme_admin_get_features, nvme_admin_async_event,
		nvme_admin_keep_alive,
	};
	const __le32 writes = cpu_to_le32(NVME_CMD_EFFECTS_CSUPP | NVME_CMD_EFFECTS_LBCC);

	for (unsigned int i = 0; i < ARRAY_SIZE(admin); i++)
		log->acs[admin[i]] = cpu_to_le32(NVME_CMD_EFFECTS_CSUPP);
	log->iocs[nvme_cmd_read] = cpu_to_le32(NVME_CMD_EFFECTS_CSUPP);
	log->iocs[nvme_cmd_flush] = cpu_to_le32(NVME_CMD_EFFECTS_CSUPP);
	log->iocs[nvme_cmd_write] = writes;
	log->iocs[nvme_cmd_write_zeroes] = writes;
	log->iocs[nvme_cmd_dsm] = writes;
}

/* Returns its size, or 0 if this controller has no such page. */
static size_t make_page(const struct rt_queue *queue, u8 page, void *log)
{
	const struct rt_controller *controller = queue->controller;

	lockdep_assert_held(&rfv_nvmet_lock);
	if (!controller->subsystem)
		return page == NVME_LOG_DISC ? list_subsystems(queue, log) : 0;

	switch (page) {
	case NVME_LOG_ERROR:
		/* No status says that there is more to read here, so its one entry is empty. */
		return ERROR_LOG_SIZE;
	case NVME_LOG_SMART:
		count_traffic(controller->subsystem, log);
		return sizeof(struct nvme_smart_log);
	case NVME_LOG_FW_SLOT:
		((struct nvme_fw_slot_info_log *)log)->afi = 1;
		memcpy_and_pad(((struct nvme_fw_slot_info_log *)log)->frs, sizeof(u64), RT_FIRMWARE,
			       strlen(RT_FIRMWARE), ' ');
		return sizeof(struct nvme_fw_slot_info_log);
	case NVME_LOG_CHANGED_NS:
		list_changes(controller, log);
		return NVME_MAX_CHANGED_NAMESPACES * sizeof(u32);
	case NVME_LOG_CMD_EFFECTS:
		list_commands(log);
		return sizeof(struct nvme_effects_log);
	default:
		return 0;
	}
}

static u16 read_page(struct rfv_call *call, void *log)
{
	const struct nvme_get_log_page_command *what = call->header;
	struct rt_controller *controller = rt_controller_of(call);
	size_t size = make_page(rt_queue_of(call), what->lid, log);
	struct rt_command *command = call->context;
	u64 offset = le64_to_cpu(what->lpo);

	if (!size)
		return NVME_SC_INVALID_LOG_PAGE | RT_FINAL;
	if (offset > size || !IS_ALIGNED(offset, sizeof(u32)))
		return RT_INVALID_FIELD;
	sg_zero_buffer(command->sg, command->entries, command->length, 0);
	sg_copy_from_buffer(command->sg, command->entries, log + offset, size - offset);
	if (what->lid == NVME_LOG_CHANGED_NS && !(what->lsp & RETAIN_EVENT)) {
		controller->changed = 0;
		controller->told = false;
	}
	return 0;
}

static void get_log(struct rfv_call *call)
{
	size_t room = rt_controller_of(call)->subsystem ? SZ_4K :
		      (1 + RT_MAX_SUBSYSTEMS) * sizeof(struct nvmf_disc_rsp_page_entry);
	u16 status = NVME_SC_INTERNAL;
	void *log;

	mutex_lock(&rfv_nvmet_lock);
	log = kvzalloc(room, GFP_KERNEL);
	if (log)
		status = read_page(call, log);
	kvfree(log);
	mutex_unlock(&rfv_nvmet_lock);
	if (status)
		rfv_nvmet_refuse(call, status);
	else
		rfv_nvmet_answer_with_data(call);
}

void rfv_nvmet_get_log(struct rfv_call *call)
{
	const struct nvme_get_log_page_command *what = call->header;
	u64 words = ((u64)le16_to_cpu(what->numdu) << 16 | le16_to_cpu(what->numdl)) + 1;

	rfv_nvmet_with_data(call, words * sizeof(u32), get_log);
}
