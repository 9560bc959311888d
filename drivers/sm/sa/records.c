// SPDX-License-Identifier: GPL-2.0-only
/*
 * The records of nodes, ports and links: a copy of the subnet, in the form in which it is served.
 */
#include <refverbs/diag.h>

#include "sa.h"

#define CAPABILITY_MASK		IB_SA_COMP_MASK(7)	/* of a PortInfoRecord */
#define AT_LEAST_CAPABILITIES	BIT(31)			/* in the attribute modifier */

struct rfv_sa_records {
	unsigned int nr_nodes;
	unsigned int nr_ports;
	unsigned int nr_links;
	struct rfv_port_record *ports;
	struct rfv_link_record *links;
	struct rfv_node_record nodes[];
};

static const u16 node_widths[] = { 16, 16, 8, 8, 8, 8, 64, 64, 64, 16, 16, 32, 8, 24, 512, 0 };
static const u16 link_widths[] = { 16, 8, 8, 16, 0 };
static const u16 port_widths[] = {
	16, 8, 8, 64, 64, 16, 16, 32, 16, 16, 8, 8, 8, 8, 4, 4, 4, 4, 2, 3, 3, 4, 4, 4, 4, 4, 4,
	8, 8, 8, 4, 4, 3, 5, 4, 1, 1, 1, 1, 16, 16, 16, 8, 0
};

static void add_records(struct rfv_sa_records *records, struct rfv_sm_node *node)
{
	struct rfv_node_record *own = &records->nodes[records->nr_nodes++];
	__be16 lid = cpu_to_be16(node->lid);

	*own = (struct rfv_node_record){ .lid = lid, .info = node->info };
	memcpy(own->description, node->description, sizeof(own->description));

	for (struct rfv_sm_port *port = node->ports; port < rfv_ports_end(node); port++) {
		struct rfv_port_record *record = &records->ports[records->nr_ports++];
		u8 number = rfv_sm_port_number(node, port);

		*record = (struct rfv_port_record){ .lid = lid, .port = number };
		memcpy(record->info, &port->info, sizeof(port->info));
		if (port->peer)
			records->links[records->nr_links++] = (struct rfv_link_record) {
				lid, number, port->peer_port, cpu_to_be16(port->peer->lid)
			};
	}
}

/* Returns the records of a subnet that is up, for kvfree(); or NULL. */
struct rfv_sa_records *rfv_sa_records_create(struct rfv_sm_subnet *subnet)
{
	unsigned int nr_nodes = subnet->nr_switches + subnet->nr_hosts, nr_ports = 0;
	struct rfv_sa_records *records;
	struct rfv_sm_node *node;

	list_for_each_entry(node, &subnet->nodes, entry)
		nr_ports += node->nr_ports;
	records = rfv_alloc_array(1, struct_size(records, nodes, nr_nodes) +
				  nr_ports * (sizeof(*records->ports) + sizeof(*records->links)));
	if (!records)
		return NULL;

	memset(records, 0, sizeof(*records));
	records->ports = (void *)&records->nodes[nr_nodes];
	records->links = (void *)&records->ports[nr_ports];
	list_for_each_entry(node, &subnet->nodes, entry)
		add_records(records, node);
	return records;
}

static u16 emit_matching(struct rfv_sa_query *query, const void *record, unsigned int count,
			 const u16 *widths)
{
	for (; count--; record += query->size) {
		if (rfv_sa_matches(record, query->wanted, query->mask, widths) &&
		    !rfv_sa_emit(query, record))
			break;
	}
	return 0;
}

u16 rfv_sa_get_nodes(struct rfv_sm *sm, struct rfv_sa_query *query)
{
	if (!sm->records)
		return IB_MGMT_MAD_STATUS_BUSY;
	return emit_matching(query, sm->records->nodes, sm->records->nr_nodes, node_widths);
}

u16 rfv_sa_get_links(struct rfv_sm *sm, struct rfv_sa_query *query)
{
	if (!sm->records)
		return IB_MGMT_MAD_STATUS_BUSY;
	return emit_matching(query, sm->records->links, sm->records->nr_links, link_widths);
}

static u32 capabilities_of(const struct rfv_port_record *record)
{
	return get_unaligned_be32(record->info + offsetof(struct ib_port_info, cap_mask));
}

/* A request may ask for the ports that have some capabilities, whatever else they have. */
u16 rfv_sa_get_ports(struct rfv_sm *sm, struct rfv_sa_query *query)
{
	bool superset = query->mask & CAPABILITY_MASK && query->modifier & AT_LEAST_CAPABILITIES;
	ib_sa_comp_mask exact = superset ? query->mask & ~CAPABILITY_MASK : query->mask;
	u32 needed = superset ? capabilities_of(query->wanted) : 0;

	if (!sm->records)
		return IB_MGMT_MAD_STATUS_BUSY;
	for (unsigned int i = 0; i < sm->records->nr_ports; i++) {
		const struct rfv_port_record *record = &sm->records->ports[i];

		if (!(needed & ~capabilities_of(record)) &&
		    rfv_sa_matches(record, query->wanted, exact, port_widths) &&
		    !rfv_sa_emit(query, record))
			break;
	}
	return 0;
}
