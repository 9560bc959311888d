// SPDX-License-Identifier: GPL-2.0-only
/*
 * Our end of a request or a connection, as the protocol and the providers act on it:
 * listing it on its port, failing it, and settling whether it is established.
 */
#include <linux/seq_file.h>

#include "objects.h"

/* List the end of an object that is entered. The caller's pin on @port stays its own. */
void rfv_cm_end_link(struct rfv_cm_end *end, struct rfv_cm_port *port)
{
	lockdep_assert_held(&port->lock);
	rfv_object_pin(&port->object);
	end->port = port;
	end->sweep = port->sweep;
	list_add_tail(&end->node, &port->ends);
	port->peak_ends = max(port->peak_ends, ++port->nr_ends);
}

/* Close an end's object for a reason that is not the ULP's. Any context. */
void rfv_cm_end_fail(struct rfv_cm_end *end, int error)
{
	if (!rfv_is_open(end->object))
		return;
	WRITE_ONCE(end->closed_by_cm, true);
	rfv_close(end->object, error);
}

/* After linking: an address that went since it was chosen has escaped the sweep. */
void rfv_cm_end_check_address(struct rfv_cm_end *end, const struct in6_addr *gid)
{
	if (!rfv_device_has_address(end->object->device, gid))
		rfv_cm_end_fail(end, rfv_cm_address_error(end->object->device));
}

/*
 * Close the ends whose address has gone. Each that is checked goes to the back of the list,
 * where new ones go too. The provider is asked without the lock, and not twice in a row.
 */
void rfv_cm_port_check_addresses(struct rfv_cm_port *port)
{
	struct rfv_device *device = rfv_cm_device(port);
	bool asked = false, present = false;
	struct rfv_cm_end *end;
	struct in6_addr gid;

	mutex_lock(&port->lock);
	port->sweep++;
	while ((end = list_first_entry_or_null(&port->ends, struct rfv_cm_end, node)) &&
	       end->sweep != port->sweep) {
		if (!asked || !ipv6_addr_equal(&end->gid, &gid)) {
			gid = end->gid;
			asked = true;
			mutex_unlock(&port->lock);
			present = rfv_device_has_address(device, &gid);
			cond_resched();
			mutex_lock(&port->lock);
			continue;
		}
		end->sweep = port->sweep;
		list_move_tail(&end->node, &port->ends);
		if (!present)
			rfv_cm_end_fail(end, rfv_cm_address_error(device));
	}
	mutex_unlock(&port->lock);
}

/* A redirect may be changing the addresses: a listing can be torn, but no worse. */
void rfv_cm_end_show(const struct rfv_cm_end *end, struct seq_file *seq)
{
	seq_printf(seq, " local %pISpc remote %pISpc", &end->info.local, &end->info.remote);
}

/* Returns true for the one caller that decides how the attempt ends. */
bool rfv_cm_conn_decide(struct rfv_conn *conn, enum rfv_conn_phase phase)
{
	if (atomic_cmpxchg(&conn->phase, RFV_CONN_CONNECTING, phase) != RFV_CONN_CONNECTING)
		return false;
	rfv_cm_slot_free(conn->slot);
	return true;
}

/*
 * For a connection that has not stopped, in any context. If this returns true, see
 * to it that the notify operation runs.
 */
bool rfv_cm_conn_establish(struct rfv_conn *conn)
{
	if (!rfv_cm_conn_decide(conn, RFV_CONN_DUE))
		return false;
	rfv_cm_count(RFV_CM_CONNECTIONS);
	return true;
}

/* Keep what a REJ says, unless the ULP may be reading the information already. */
void rfv_cm_conn_refused(struct rfv_conn *conn, u16 reason, const void *data, size_t length)
{
	struct rfv_conn_info *info = &conn->end.info;

	if (!rfv_cm_conn_decide(conn, RFV_CONN_FAILED))
		return;
	info->reject_reason = reason;
	info->private_data_len = min(length, sizeof(info->private_data));
	memcpy(info->private_data, data, info->private_data_len);
}

/* Have rfv_cm_continue() called. */
void rfv_cm_conn_replied(struct rfv_conn *conn)
{
	atomic_set(&conn->protocol_due, true);
	rfv_object_notify(&conn->qp.object);
}
