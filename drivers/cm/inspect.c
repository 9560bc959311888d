// SPDX-License-Identifier: GPL-2.0-only
/*
 * The KUnit suites' window on the protocol: they can look, and move the clock.
 */
#include <linux/export.h>

#include "inspect.h"
#include "ib/protocol.h"

/**
 * rfv_cm_inspect_visits() - how often a cell of the table has been used
 * @state: its row
 * @event: its column
 *
 * Context: Any context.
 * Return: The count, or -1 if the table says that the cell cannot happen.
 */
int rfv_cm_inspect_visits(enum rfv_cm_state state, enum rfv_cm_event event)
{
	return rfv_cm_cell_can_happen(state, event) ? rfv_cm_visits(state, event) : -1;
}
EXPORT_SYMBOL_GPL(rfv_cm_inspect_visits);

/**
 * rfv_cm_inspect_limits() - the module's parameters, to change and to restore
 *
 * Context: Any context.
 * Return: The parameters.
 */
struct rfv_cm_limits *rfv_cm_inspect_limits(void)
{
	return &rfv_cm_limits;
}
EXPORT_SYMBOL_GPL(rfv_cm_inspect_limits);

/**
 * rfv_cm_inspect() - list a device's records, once the event in hand is done
 * @device: held
 * @views: filled in, in no order
 * @room: how many fit
 *
 * Context: Process context; sleeps.
 * Return: How many records there are, which may be more than @room.
 */
unsigned int rfv_cm_inspect(struct rfv_device *device, struct rfv_cm_view *views,
			    unsigned int room)
{
	struct rfv_cm_port *port = rfv_cm_port_get(device);
	struct rfv_cm_record *record, *next;
	unsigned int count = 0;
	s64 left;

	if (IS_ERR(port))
		return 0;
	mutex_lock(&port->lock);
	rbtree_postorder_for_each_entry_safe(record, next, &port->by_id, id_node) {
		left = record->timer.expires - get_jiffies_64();
		if (count < room)
			views[count] = (struct rfv_cm_view){
				.state = record->state,
				.local_id = record->local_id,
				.timer_set = timerqueue_node_queued(&record->timer),
				.timer_ms = jiffies_to_msecs(max_t(s64, left, 0)),
			};
		count++;
	}
	mutex_unlock(&port->lock);
	rfv_cm_port_put(port);
	return count;
}
EXPORT_SYMBOL_GPL(rfv_cm_inspect);

/**
 * rfv_cm_inspect_fire() - make a record's timer expire now, and run it
 * @device: held
 * @local_id: the record's
 *
 * Context: Process context; sleeps.
 * Return: False if there is no such record, or its timer is not set.
 */
bool rfv_cm_inspect_fire(struct rfv_device *device, u32 local_id)
{
	struct rfv_cm_port *port = rfv_cm_port_get(device);
	struct rfv_cm_record *record;
	bool set;

	if (IS_ERR(port))
		return false;
	mutex_lock(&port->lock);
	record = rfv_cm_find(port, local_id);
	set = record && timerqueue_node_queued(&record->timer);
	if (set) {
		rfv_cm_timer_set(record, 0);
		rfv_cm_timers_run(port);
	}
	mutex_unlock(&port->lock);
	rfv_cm_port_put(port);
	return set;
}
EXPORT_SYMBOL_GPL(rfv_cm_inspect_fire);

/**
 * rfv_cm_inspect_raise() - raise an event that only a lost race could
 * @device: held
 * @local_id: the record's
 * @event: not a message
 *
 * Context: Process context; sleeps.
 * Return: False if there is no such record.
 */
bool rfv_cm_inspect_raise(struct rfv_device *device, u32 local_id, enum rfv_cm_event event)
{
	struct rfv_cm_port *port = rfv_cm_port_get(device);
	struct rfv_cm_record *record;

	if (IS_ERR(port))
		return false;
	mutex_lock(&port->lock);
	record = rfv_cm_find(port, local_id);
	if (record)
		rfv_cm_raise(record, event, 0);
	mutex_unlock(&port->lock);
	rfv_cm_port_put(port);
	return record;
}
EXPORT_SYMBOL_GPL(rfv_cm_inspect_raise);
