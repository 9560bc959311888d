// SPDX-License-Identifier: GPL-2.0-only
/*
 * The commands of NVMe over Fabrics itself: Connect, and those for a controller's registers.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "nvmet.h"

#define LOOKUP		"connect"
#define BAD_PARAMETER	(NVME_SC_CONNECT_INVALID_PARAM | RT_FINAL)
/* Not final: a host keeps trying while a subsystem is restarted. */
#define NOT_THERE	NVME_SC_CONNECT_INVALID_PARAM
#define BAD_HOST	(NVME_SC_CONNECT_INVALID_HOST | RT_FINAL)
#define PROPERTY_SIZE	GENMASK(2, 0)
#define LEAVE_WITHIN_MS	5000

/* With BAD_PARAMETER, the result says where that is. */
#define IN_COMMAND(field)	offsetof(struct nvmf_connect_command, field)
#define IN_DATA(field)		(BIT(16) | offsetof(struct nvmf_connect_data, field))

/* The largest queue; contiguous queues; 15 seconds to get ready; the NVM command set. */
#define CAPABILITIES	((RT_MAX_DEPTH - 1) | BIT_ULL(16) | 30ULL << 24 | BIT_ULL(37))
/* Another command set, page size or arbitration. */
#define CC_UNSUPPORTED	GENMASK(13, 4)

static bool is_name(const char *field)
{
	return *field && memchr(field, 0, NVMF_NQN_SIZE + 1);
}

/* A host may discover a port if it may use something there. */
static bool may_discover(const struct rt_port *port, const char *hostnqn)
{
	struct rt_subsystem *subsystem;

	list_for_each_entry(subsystem, &rfv_nvmet_subsystems, node)
		if (subsystem->port == port && rfv_nvmet_allows(subsystem, hostnqn))
			return true;
	return false;
}

static u16 turn_away(struct rfv_call *call)
{
	const struct nvmf_connect_data *data = call->body;

	rfv_count_drop(&rfv_nvmet_counters, RT_DROP_HOST, 0);
	pr_notice_ratelimited("%*pE at %pISc is not allowed to use %s\n",
			      (int)strlen(data->hostnqn), data->hostnqn,
			      &rfv_conn_info_of(call->conn)->remote, data->subsysnqn);
	return BAD_HOST;
}

/* With 0, the controller has the command. */
static u16 connect_admin(struct rfv_call *call, u32 *where)
{
	const struct nvmf_connect_command *sqe = call->header;
	const struct nvmf_connect_data *data = call->body;
	struct rt_port *port = rt_queue_of(call)->port;
	struct rt_subsystem *subsystem = NULL;

	*where = IN_DATA(cntlid);
	if (le16_to_cpu(data->cntlid) != NVME_CNTLID_DYNAMIC)
		return BAD_PARAMETER;
	*where = IN_DATA(subsysnqn);
	if (strcmp(data->subsysnqn, NVME_DISC_SUBSYS_NAME)) {
		subsystem = rfv_nvmet_subsystem_find(data->subsysnqn);
		if (!subsystem || subsystem->port != port)
			return NOT_THERE;
	}
	if (subsystem ? !rfv_nvmet_allows(subsystem, data->hostnqn) :
			!may_discover(port, data->hostnqn))
		return turn_away(call);
	if (rfv_nvmet_controller_create(call, subsystem,
					rfv_nvmet_keep_alive_time(subsystem, sqe->kato)))
		return NVME_SC_CONNECT_CTRL_BUSY;
	return 0;
}

/* A queue's number is good once. A second queue might overtake the writes of the first. */
static u16 join(struct rfv_call *call, struct rt_controller *controller)
{
	const struct nvmf_connect_data *data = call->body;
	struct rt_queue *queue = rt_queue_of(call);

	if (!controller->subsystem || controller->admin->port != queue->port ||
	    strcmp(controller->subsystem->nqn, data->subsysnqn))
		return BAD_PARAMETER;
	if (strcmp(controller->hostnqn, data->hostnqn) ||
	    !uuid_equal(&controller->hostid, &data->hostid))
		return turn_away(call);
	if (!rfv_is_open(controller->admin->conn))
		return NOT_THERE;
	if (!rt_is_ready(controller) || controller->connected & BIT_ULL(queue->id))
		return RT_OUT_OF_SEQUENCE;
	if (rfv_adopt(controller->group, call->conn))
		return NOT_THERE;

	controller->connected |= BIT_ULL(queue->id);
	queue->controller = controller;
	list_add_tail(&queue->io_node, &controller->io_queues);
	rfv_nvmet_fence_update(controller);
	queue->live = true;
	rfv_nvmet_set_deadline(queue, 0);
	rfv_nvmet_set_deadline(controller->admin, controller->keep_alive_ms);
	rfv_nvmet_answer(call, 0, controller->id);
	return 0;
}

/* With 0, the command has been answered. */
static u16 connect_io(struct rfv_call *call, u32 *where)
{
	const struct nvmf_connect_data *data = call->body;
	struct rfv_object *group;
	u16 status;

	*where = IN_DATA(cntlid);
	group = rfv_lookup(&rfv_nvmet_controllers, le16_to_cpu(data->cntlid), LOOKUP);
	status = group ? join(call, rfv_context(group)) : NOT_THERE;
	rfv_put(group, LOOKUP);
	return status;
}

static u16 check_connect(struct rfv_call *call, u32 *where)
{
	const struct nvmf_connect_command *sqe = call->header;
	const struct nvmf_connect_data *data = call->body;
	struct rt_queue *queue = rt_queue_of(call);

	if (queue->controller)
		return RT_OUT_OF_SEQUENCE;
	if (sqe->recfmt)
		return NVME_SC_CONNECT_FORMAT | RT_FINAL;
	if (le16_to_cpu(sqe->qid) != queue->id)
		*where = IN_COMMAND(qid);
	else if (!sqe->sqsize || le16_to_cpu(sqe->sqsize) > queue->depth)
		*where = IN_COMMAND(sqsize);
	else if (!is_name(data->subsysnqn))
		*where = IN_DATA(subsysnqn);
	else if (!is_name(data->hostnqn))
		*where = IN_DATA(hostnqn);
	return *where ? BAD_PARAMETER : 0;
}

static void connect(struct rfv_call *call)
{
	const struct nvmf_connect_command *sqe = call->header;
	struct rt_queue *queue = rt_queue_of(call);
	u32 where = 0;
	u16 status = check_connect(call, &where);

	if (!status) {
		queue->size = sqe->cattr & NVME_CONNECT_DISABLE_SQFLOW ? 0 :
			      le16_to_cpu(sqe->sqsize) + 1;
		mutex_lock(&rfv_nvmet_lock);
		if (!rfv_nvmet_room_for_member(queue)) {
			rfv_count_drop(&rfv_nvmet_counters, RT_DROP_FULL, 0);
			status = NVME_SC_CONNECT_CTRL_BUSY;
		} else {
			status = queue->id ? connect_io(call, &where) : connect_admin(call, &where);
		}
		mutex_unlock(&rfv_nvmet_lock);
	}
	if (status)
		rfv_nvmet_answer(call, status, (status | RT_FINAL) == BAD_PARAMETER ? where : 0);
}

static int flush_disks(struct rt_subsystem *subsystem)
{
	int err = 0;

	for (unsigned int i = 0; subsystem && i < subsystem->nr_namespaces; i++)
		if (rfv_nvmet_namespace_is_present(&subsystem->namespaces[i]))
			err = blkdev_issue_flush(subsystem->namespaces[i].bdev) ?: err;
	return err;
}

/* A controller that has had I/O queues does not start again. */
static void start(struct rt_controller *controller, u32 cc)
{
	bool ready;

	mutex_lock(&rfv_nvmet_lock);
	ready = !controller->connected && !(cc & CC_UNSUPPORTED);
	WRITE_ONCE(controller->ready, ready);
	mutex_unlock(&rfv_nvmet_lock);
	controller->csts = ready ? NVME_CSTS_RDY : NVME_CSTS_CFS;
	controller->stopping = false;
}

/*
 * Begin a reset or a shutdown, by closing the I/O queues. A host that lost one in the course of
 * an orderly shutdown would take that for a failure. So a shutdown spares the idle ones until it
 * is over, and they refuse all commands meanwhile.
 */
static void stop(struct rt_controller *controller, bool shutdown)
{
	struct rt_queue *queue;

	mutex_lock(&rfv_nvmet_lock);
	WRITE_ONCE(controller->ready, false);
	/* Pairs with rfv_nvmet_command_begin(). */
	smp_mb();
	list_for_each_entry(queue, &controller->io_queues, io_node)
		if (!shutdown || atomic_read(&queue->unanswered))
			rfv_close(queue->conn, -ESHUTDOWN);
	mutex_unlock(&rfv_nvmet_lock);
	if (shutdown)
		controller->csts = (controller->csts & NVME_CSTS_RDY) | NVME_CSTS_SHST_OCCUR;
	controller->stopping = true;
}

static void finish_shutdown(struct rt_controller *controller)
{
	struct rt_queue *queue;

	/* The host cannot be heard while this waits for the disks. */
	rfv_nvmet_set_deadline(controller->admin, 0);
	controller->csts &= NVME_CSTS_RDY;
	controller->csts |= flush_disks(controller->subsystem) ? NVME_CSTS_CFS :
								 NVME_CSTS_SHST_CMPLT;
	rfv_nvmet_set_deadline(controller->admin, controller->keep_alive_ms);

	mutex_lock(&rfv_nvmet_lock);
	list_for_each_entry(queue, &controller->io_queues, io_node)
		rfv_nvmet_set_deadline(queue, LEAVE_WITHIN_MS);
	mutex_unlock(&rfv_nvmet_lock);
}

/* Returns CSTS, in which a reset or a shutdown is over only once the closed queues have drained. */
static u32 poll_status(struct rt_controller *controller)
{
	if (!controller->stopping)
		return controller->csts;
	mutex_lock(&rfv_nvmet_lock);
	controller->stopping = rfv_nvmet_is_draining(controller);
	mutex_unlock(&rfv_nvmet_lock);
	if (controller->stopping)
		return controller->csts;

	if (controller->cc & NVME_CC_ENABLE)
		finish_shutdown(controller);
	else
		controller->csts = 0;
	return controller->csts;
}

static void get_property(struct rfv_call *call)
{
	const struct nvmf_property_get_command *sqe = call->header;
	struct rt_controller *controller = rt_controller_of(call);
	u32 offset = le32_to_cpu(sqe->offset);
	u8 size = offset == NVME_REG_CAP;	/* 1 for the one of 8 bytes, and 0 for 4 */

	if ((sqe->attrib & PROPERTY_SIZE) != size)
		rfv_nvmet_refuse(call, RT_INVALID_FIELD);
	else if (offset == NVME_REG_CAP)
		rfv_nvmet_answer(call, 0, CAPABILITIES);
	else if (offset == NVME_REG_VS)
		rfv_nvmet_answer(call, 0, RT_VERSION);
	else if (offset == NVME_REG_CC)
		rfv_nvmet_answer(call, 0, controller->cc);
	else if (offset == NVME_REG_CSTS)
		rfv_nvmet_answer(call, 0, poll_status(controller));
	else
		rfv_nvmet_refuse(call, RT_INVALID_FIELD);
}

static void set_property(struct rfv_call *call)
{
	const struct nvmf_property_set_command *sqe = call->header;
	struct rt_controller *controller = rt_controller_of(call);
	u32 cc = le64_to_cpu(sqe->value);

	if (sqe->attrib & PROPERTY_SIZE || le32_to_cpu(sqe->offset) != NVME_REG_CC) {
		rfv_nvmet_refuse(call, RT_INVALID_FIELD);
		return;
	}
	if (!(cc & NVME_CC_ENABLE) || cc & NVME_CC_SHN_MASK)
		stop(controller, cc & NVME_CC_ENABLE);
	else if (!(controller->cc & NVME_CC_ENABLE))
		start(controller, cc);
	controller->cc = cc;
	poll_status(controller);
	rfv_nvmet_answer(call, 0, 0);
}

void rfv_nvmet_fabrics(struct rfv_call *call)
{
	u8 type = ((struct nvme_command *)call->header)->fabrics.fctype;
	struct rt_queue *queue = rt_queue_of(call);

	if (type == nvme_fabrics_type_connect)
		rfv_nvmet_with_data(call, sizeof(struct nvmf_connect_data), connect);
	else if (!queue->live)
		rfv_nvmet_refuse(call, RT_OUT_OF_SEQUENCE);
	else if (!queue->id && type == nvme_fabrics_type_property_get)
		get_property(call);
	else if (!queue->id && type == nvme_fabrics_type_property_set)
		set_property(call);
	else
		rfv_nvmet_refuse(call, RT_INVALID_OPCODE);
}
