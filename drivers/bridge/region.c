// SPDX-License-Identifier: GPL-2.0-only
/*
 * Memory regions, and which of their keys are in force.
 */
#include "bridge.h"

/* A key is the number of one of Linux's MRs, and a tag that its user may change. */
#define KEY_TAG_BITS	8
#define KEY_TAG		GENMASK(KEY_TAG_BITS - 1, 0)

static u32 number_of(u32 key)
{
	return key >> KEY_TAG_BITS;
}

static u32 with_tag_of(u32 key, u32 tagged)
{
	return (key & ~KEY_TAG) | (tagged & KEY_TAG);
}

static bool is_second(const struct bridge_mr *mr, u32 key)
{
	return number_of(key) == mr->numbers[1];
}

static int add_half(struct bridge_mr *mr, unsigned int i, struct bridge_pd *pd, u32 pages)
{
	struct ib_mr *half = ib_alloc_mr(pd->ib, IB_MR_TYPE_MEM_REG, pages);
	int err;

	if (IS_ERR(half))
		return PTR_ERR(half);
	mr->numbers[i] = number_of(half->rkey);
	err = xa_insert(&pd->mrs, mr->numbers[i], mr, GFP_KERNEL);
	if (err)
		ib_dereg_mr(half);
	else
		mr->halves[i] = half;
	return err;
}

void rfv_bridge_mr_remove_halves(struct bridge_mr *mr, struct bridge_pd *pd)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(mr->halves) && mr->halves[i]; i++) {
		xa_erase(&pd->mrs, mr->numbers[i]);
		ib_dereg_mr(mr->halves[i]);
	}
}

int rfv_bridge_mr_create(struct rfv_mr *owner)
{
	const struct bridge *bridge = owner->object.device->priv;
	u32 pages = owner->max_pages * (PAGE_SIZE / bridge->page_size);
	struct bridge_mr *mr = rfv_zalloc(sizeof(*mr), GFP_KERNEL);
	struct bridge_pd *pd = owner->pd->priv;
	int err;

	if (!mr)
		return -ENOMEM;
	err = add_half(mr, 0, pd, pages) ?: add_half(mr, 1, pd, pages);
	if (err) {
		rfv_bridge_mr_remove_halves(mr, pd);
		kfree_rcu(mr, rcu);
		return err;
	}
	mr->key = mr->halves[0]->rkey;
	owner->priv = mr;
	owner->local_key = mr->halves[0]->lkey;
	owner->remote_key = mr->key;
	return 0;
}

int rfv_bridge_mr_prepare(struct rfv_mr *owner, struct scatterlist *sg, unsigned int count,
			  u64 *addr)
{
	const struct bridge *bridge = owner->object.device->priv;
	struct bridge_mr *mr = owner->priv;
	struct ib_mr *half = mr->halves[!is_second(mr, READ_ONCE(mr->key))];
	int mapped = ib_map_mr_sg(half, sg, count, NULL, bridge->page_size);

	if (mapped != count)
		return mapped < 0 ? -EINVAL : -E2BIG;
	*addr = half->iova;
	/* The core goes on to advance the tags. */
	owner->local_key = with_tag_of(half->lkey, owner->local_key);
	owner->remote_key = with_tag_of(half->rkey, owner->remote_key);
	return 0;
}

static struct ib_mr *bring_into_force(struct bridge_mr *mr, struct bridge_qp *qp,
				      const struct rfv_send_wqe *wqe)
{
	struct ib_mr *half = mr->halves[is_second(mr, wqe->key)];

	ib_update_fast_reg_key(half, wqe->key & KEY_TAG);
	WRITE_ONCE(mr->key, wqe->key);
	WRITE_ONCE(mr->access, wqe->access);
	WRITE_ONCE(mr->valid, true);
	if (READ_ONCE(mr->registrar) != qp) {
		kref_get(&qp->kref);
		rfv_bridge_qp_put(xchg(&mr->registrar, qp));
	}
	return half;
}

/*
 * The half for the REGISTER @wqe, which the caller gives to the adapter before it drops
 * the send lock. NULL if the MR has closed or is still valid, or the key is another's.
 */
struct ib_mr *rfv_bridge_mr_register(struct bridge_qp *qp, const struct rfv_send_wqe *wqe)
{
	struct ib_mr *half = NULL;
	struct bridge_mr *mr;

	lockdep_assert_held(&qp->send_lock);
	if (!rfv_object_enter(&wqe->mr->object))
		return NULL;
	mr = wqe->mr->priv;
	if (!READ_ONCE(mr->valid) && rfv_bridge_mr_has_key(wqe->mr, wqe->key))
		half = bring_into_force(mr, qp, wqe);
	rfv_object_leave(&wqe->mr->object);
	return half;
}

/* Whether @key is, was or could be one of the MR's. That is entered, or in its stop. */
bool rfv_bridge_mr_has_key(const struct rfv_mr *owner, u32 key)
{
	const struct bridge_mr *mr = owner->priv;

	return number_of(key) == mr->numbers[0] || is_second(mr, key);
}

/* Under RCU. */
static struct bridge_mr *find_in_force(struct bridge_pd *pd, u32 key)
{
	struct bridge_mr *mr = xa_load(&pd->mrs, number_of(key));

	return mr && READ_ONCE(mr->valid) && READ_ONCE(mr->key) == key ? mr : NULL;
}

/* The adapter is being given an INVALIDATE of @key, or has obeyed the peer's. */
void rfv_bridge_key_invalidated(struct bridge_pd *pd, u32 key)
{
	struct bridge_mr *mr;

	guard(rcu)();
	mr = find_in_force(pd, key);
	if (mr)
		WRITE_ONCE(mr->valid, false);
}

/* @access is one of &enum rfv_access. */
bool rfv_bridge_key_allows(struct bridge_pd *pd, u32 key, u32 access)
{
	const struct bridge_mr *mr;

	guard(rcu)();
	mr = find_in_force(pd, key);
	return mr && READ_ONCE(mr->access) & access;
}
