// SPDX-License-Identifier: GPL-2.0-only
/*
 * The disguise is made by changing the adapter's own operations and limits, while it is
 * not bridged. Each case bridges it anew, as "strict", which the fixture must be given
 * as its device.
 */
#include <linux/fs.h>
#include <linux/module.h>
#include <rdma/ib_cm.h>
#include <rdma/iw_cm.h>

#include "disguise.h"

#define CONTROL		"/sys/kernel/config/rfv_bridge/"
#define UNUSED_QPN	0xabcdef

static char *adapter = "";
module_param(adapter, charp, 0);
MODULE_PARM_DESC(adapter, "An rxe or siw device that is not bridged");

struct record record;

static struct ib_device *ib;
static typeof(ib->ops) real;
static struct ib_device_attr real_limits;
static iw_event_handler real_iw_event;
static DEFINE_XARRAY(mr_sizes);

static struct ib_mr *strict_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 pages)
{
	struct ib_mr *mr;

	if (pages > ib->attrs.max_fast_reg_page_list_len)
		return ERR_PTR(-EINVAL);
	mr = real.alloc_mr(pd, type, pages);
	if (!IS_ERR(mr))
		xa_store(&mr_sizes, mr->lkey >> 8, xa_mk_value(pages), GFP_KERNEL);
	return mr;
}

/* Hardware would take a page size that it lacks for another, and go to wrong addresses. */
static int strict_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int count,
			    unsigned int *offset)
{
	unsigned long room = xa_to_value(xa_load(&mr_sizes, mr->lkey >> 8));
	int mapped = real.map_mr_sg(mr, sg, count, offset);

	if (!(ib->attrs.page_size_cap & mr->page_size))
		return -EINVAL;
	if ((mr->iova & (mr->page_size - 1)) + mr->length > (u64)room * mr->page_size)
		return -ENOMEM;
	return mapped;
}

static int strict_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	int err = real.dereg_mr(mr, udata);

	get_state_synchronize_rcu_full(&record.deregistered);
	return err;
}

/* Linux's CM sends one MAD at a time. */
static int post_mad(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	const struct ib_mad_hdr *mad = (void *)(uintptr_t)wr->sg_list->addr;
	struct ib_ud_wr astray = *ud_wr(wr);

	if (mad->attr_id != CM_DREQ_ATTR_ID || atomic_dec_if_positive(&record.dreqs_to_lose) < 0)
		return real.post_send(qp, wr, bad);
	astray.remote_qpn = UNUSED_QPN;
	return real.post_send(qp, &astray.wr, bad);
}

static bool note_probe(const struct ib_qp *qp, const struct ib_send_wr *wr)
{
	if ((wr->opcode != IB_WR_RDMA_WRITE && wr->opcode != IB_WR_RDMA_READ) ||
	    (wr->num_sge && wr->sg_list->length))
		return false;
	WRITE_ONCE(record.probe_opcode, wr->opcode);
	set_bit(qp->qp_num % BITS_PER_LONG, &record.probers);
	complete(&record.probed);
	return true;
}

static int strict_post_send(struct ib_qp *qp, const struct ib_send_wr *chain,
			    const struct ib_send_wr **bad)
{
	const struct ib_send_wr *wr;

	if (qp->qp_type == IB_QPT_GSI)
		return post_mad(qp, chain, bad);
	for (wr = chain; wr && !note_probe(qp, wr); wr = wr->next)
		record.posts[atomic_fetch_inc(&record.num_posts) % MAX_POSTS] = (struct post){
			wr->opcode, wr->send_flags, atomic_read(&record.completions)
		};
	return real.post_send(qp, chain, bad);
}

static int strict_poll_cq(struct ib_cq *cq, int room, struct ib_wc *wcs)
{
	int i, kept = 0, count = real.poll_cq(cq, room, wcs);

	for (i = 0; i < count; i++) {
		if (wcs[i].status == IB_WC_SUCCESS && !(wcs[i].opcode & IB_WC_RECV) &&
		    wcs[i].qp->qp_type == IB_QPT_RC) {
			if (READ_ONCE(record.stalled)) {
				complete(&record.withheld);
				continue;
			}
			if (wcs[i].opcode == IB_WC_LOCAL_INV)
				get_state_synchronize_rcu_full(&record.invalidated);
			atomic_inc(&record.completions);
		}
		wcs[kept++] = wcs[i];
	}
	return kept;
}

/* siw gives the peer's depths in a request, and its own in a reply. */
static int strict_iw_event(struct iw_cm_id *id, struct iw_cm_event *event)
{
	bool request = event->event == IW_CM_EVENT_CONNECT_REQUEST;

	switch (ib->ops.driver_id) {
	case RDMA_DRIVER_CXGB4:
		if (!request)
			swap(event->ird, event->ord);
		break;
	case RDMA_DRIVER_IRDMA:
		if (request) {
			event->ird = ib->attrs.max_qp_rd_atom;
			event->ord = 0;
		}
		break;
	case RDMA_DRIVER_ERDMA:
		event->ird = request ? ib->attrs.max_qp_rd_atom : 0;
		event->ord = request ? ib->attrs.max_qp_init_rd_atom : 0;
		break;
	default:
		break;
	}
	return real_iw_event(id, event);
}

static struct iw_cm_id *intercept(struct iw_cm_id *id)
{
	WRITE_ONCE(real_iw_event, id->event_handler);
	id->event_handler = strict_iw_event;
	return id;
}

static int strict_connect(struct iw_cm_id *id, struct iw_cm_conn_param *param)
{
	return real.iw_connect(intercept(id), param);
}

static int strict_listen(struct iw_cm_id *id, int backlog)
{
	return real.iw_create_listen(intercept(id), backlog);
}

static struct ib_device *named;

static int take_if_named(struct ib_device *device)
{
	if (!strcmp(dev_name(&device->dev), adapter) && ib_device_try_get(device))
		named = device;
	return -EOPNOTSUPP;
}

/* Linux shows a new client every device. */
static struct ib_device *find_adapter(struct kunit *test)
{
	static struct ib_client client = { .name = KBUILD_MODNAME, .add = take_if_named };

	named = NULL;
	KUNIT_ASSERT_EQ(test, ib_register_client(&client), 0);
	ib_unregister_client(&client);
	KUNIT_ASSERT_NOT_NULL(test, named);
	return named;
}

void needs_driver(struct kunit *test, enum rdma_driver_id driver)
{
	struct ib_device *found = find_adapter(test);
	bool suits = found->ops.driver_id == driver;

	ib_device_put(found);
	if (!suits)
		kunit_skip(test, "for the other kind of adapter");
}

static void unmask(void *unused)
{
	ib->ops = real;
	ib->attrs = real_limits;
	xa_destroy(&mr_sizes);
	ib_device_put(ib);
}

struct ib_device *disguise_adapter(struct kunit *test, const struct disguise *disguise)
{
	ib = find_adapter(test);
	real = ib->ops;
	real_limits = ib->attrs;
	memset(&record, 0, sizeof(record));
	init_completion(&record.withheld);
	init_completion(&record.probed);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, unmask, NULL), 0);

	ib->attrs.page_size_cap = disguise->page_sizes ?: real_limits.page_size_cap;
	ib->attrs.max_fast_reg_page_list_len = disguise->max_pages ?:
					       real_limits.max_fast_reg_page_list_len;
	ib->ops.driver_id = disguise->driver ?: real.driver_id;
	ib->ops.alloc_mr = strict_alloc_mr;
	ib->ops.map_mr_sg = strict_map_mr_sg;
	ib->ops.dereg_mr = strict_dereg_mr;
	ib->ops.post_send = strict_post_send;
	ib->ops.poll_cq = strict_poll_cq;
	if (real.iw_connect) {
		ib->ops.iw_connect = strict_connect;
		ib->ops.iw_create_listen = strict_listen;
	}
	return ib;
}

static int control(const char *path, const char *line)
{
	struct file *file = filp_open(path, O_WRONLY, 0);
	ssize_t written;
	loff_t position = 0;

	if (IS_ERR(file))
		return PTR_ERR(file);
	written = kernel_write(file, line, strlen(line), &position);
	filp_close(file, NULL);
	return written < 0 ? written : 0;
}

struct override {
	const char *path;
	char usual[16];
};

static void restore(void *data)
{
	struct override *override = data;

	WARN_ON(control(override->path, override->usual));
}

void override_file(struct kunit *test, const char *path, const char *value)
{
	struct override *override = rfv_test_alloc(test, sizeof(*override));
	struct file *file = filp_open(path, O_RDONLY, 0);
	loff_t position = 0;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, file);
	override->path = path;
	kernel_read(file, override->usual, sizeof(override->usual) - 1, &position);
	filp_close(file, NULL);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, restore, override), 0);
	KUNIT_ASSERT_EQ(test, control(path, value), 0);
}

static void unbridge(void *name)
{
	WARN_ON(control(CONTROL "del", name));
}

int bridge_port(struct kunit *test, const char *name, const struct ib_device *device, u32 port)
{
	char line[2 * IB_DEVICE_NAME_MAX];

	snprintf(line, sizeof(line), "%s %s %u", name, device->name, port);
	return control(CONTROL "add", line) ?:
	       kunit_add_action_or_reset(test, unbridge, (void *)name);
}

struct world *disguised_world(struct kunit *test, const struct disguise *disguise)
{
	KUNIT_ASSERT_EQ(test, bridge_port(test, "strict", disguise_adapter(test, disguise), 1), 0);
	world_init(test);
	return test->priv;
}

const struct post *last_post(struct kunit *test, enum ib_wr_opcode opcode)
{
	int i = atomic_read(&record.num_posts);

	KUNIT_ASSERT_LE(test, i, MAX_POSTS);
	do
		KUNIT_ASSERT_GE_MSG(test, --i, 0, "no request of opcode %d was posted", opcode);
	while (record.posts[i].opcode != opcode);
	return &record.posts[i];
}
