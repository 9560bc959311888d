// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a running fabric shows of itself. Documentation/fabric.rst has the formats.
 */
#include <linux/debugfs.h>
#include <linux/seq_file.h>

#include "fabric.h"

static void show_loops(struct rfv_fabric *fabric, struct seq_file *seq)
{
	const struct rfv_buffer *buffer;

	list_for_each_entry(buffer, &fabric->deadlocked, deadlocked) {
		const struct rfv_port *in = buffer->port, *out = buffer->awaited->port->peer;

		if (list_is_first(&buffer->deadlocked, &fabric->deadlocked) ||
		    list_prev_entry(buffer, deadlocked)->loop != buffer->loop)
			seq_puts(seq, "deadlock");
		seq_printf(seq, " %s[%u>%u]/VL%u", in->node->spec.name, in->number, out->number,
			   buffer->awaited->lane);
		if (list_is_last(&buffer->deadlocked, &fabric->deadlocked) ||
		    list_next_entry(buffer, deadlocked)->loop != buffer->loop)
			seq_putc(seq, '\n');
	}
}

static int status_show(struct seq_file *seq, void *unused)
{
	struct rfv_fabric *fabric = seq->private;

	spin_lock_bh(&fabric->lock);
	seq_printf(seq, "lanes %u\ncredits %u\nloops %lu\nexpired %lu\n", fabric->lanes,
		   fabric->credits, fabric->loops, fabric->expired);
	for (unsigned int i = 0; i < fabric->nr_nodes; i++) {
		if (fabric->nodes[i]->capabilities & IB_PORT_SM)
			seq_printf(seq, "is_sm %s\n", fabric->nodes[i]->spec.name);
	}
	rfv_capture_show(fabric, seq);
	show_loops(fabric, seq);
	spin_unlock_bh(&fabric->lock);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(status);

static void *node_at(struct seq_file *seq, loff_t *pos)
{
	struct rfv_fabric *fabric = seq->private;

	return *pos < fabric->nr_nodes ? fabric->nodes[*pos] : NULL;
}

static void *node_next(struct seq_file *seq, void *node, loff_t *pos)
{
	++*pos;
	return node_at(seq, pos);
}

static void node_stop(struct seq_file *seq, void *node)
{
}

static const char *port_state_name(const struct rfv_port *port)
{
	static const char *const names[] = {
		[IB_PORT_DOWN] = "down",
		[IB_PORT_INIT] = "init",
		[IB_PORT_ARMED] = "armed",
		[IB_PORT_ACTIVE] = "active",
	};

	return port->cut ? "failed" : names[port->state];
}

static int node_show(struct seq_file *seq, void *item)
{
	struct rfv_node *node = item;
	const struct rfv_node_spec *spec = &node->spec;
	struct rfv_port_attr attr;

	spin_lock_bh(&node->fabric->lock);
	rfv_node_port_attr(node, &attr);
	seq_printf(seq, "%s %s %llx %pI6c %u %u %s %*phN", spec->is_switch ? "switch" : "host",
		   spec->name, spec->guid, &attr.gid, spec->nr_ports, node->lid,
		   node->failed ? "failed" : "on", (int)sizeof(spec->description),
		   spec->description);
	for (struct rfv_port *port = node->ports; port < rfv_ports_end(node); port++) {
		if (port->peer)
			seq_printf(seq, " %u:%u:%u:%s", port->number, port->peer->node->index,
				   port->peer->number, port_state_name(port));
	}
	spin_unlock_bh(&node->fabric->lock);
	seq_putc(seq, '\n');
	return 0;
}

static int table_show(struct seq_file *seq, void *item)
{
	struct rfv_node *node = item;

	spin_lock_bh(&node->fabric->lock);
	for (unsigned int lid = 0; node->lft_top && lid <= node->lft_top; lid += RFV_LFT_BLOCK)
		seq_printf(seq, "%*phN", min(RFV_LFT_BLOCK, (int)(node->lft_top + 1 - lid)),
			   node->lft + lid);
	spin_unlock_bh(&node->fabric->lock);
	seq_putc(seq, '\n');
	return 0;
}

static int groups_show(struct seq_file *seq, void *item)
{
	struct rfv_node *node = item;

	spin_lock_bh(&node->fabric->lock);
	for (unsigned int i = 0; node->mft && i < RFV_FABRIC_MLIDS; i++) {
		for (unsigned int port = 1; port <= node->last_port; port++) {
			if (rfv_mft_has_port(rfv_node_mft(node, i), port))
				seq_printf(seq, " %x:%u", RFV_FIRST_MLID + i, port);
		}
	}
	spin_unlock_bh(&node->fabric->lock);
	seq_putc(seq, '\n');
	return 0;
}

static const struct seq_operations nodes_sops = {
	.start	= node_at,
	.next	= node_next,
	.stop	= node_stop,
	.show	= node_show,
};

static const struct seq_operations tables_sops = {
	.start	= node_at,
	.next	= node_next,
	.stop	= node_stop,
	.show	= table_show,
};

static const struct seq_operations groups_sops = {
	.start	= node_at,
	.next	= node_next,
	.stop	= node_stop,
	.show	= groups_show,
};

DEFINE_SEQ_ATTRIBUTE(groups);
DEFINE_SEQ_ATTRIBUTE(nodes);
DEFINE_SEQ_ATTRIBUTE(tables);

static ssize_t capture_read(struct file *file, char __user *to, size_t count, loff_t *pos)
{
	return rfv_capture_read(file->private_data, to, count, pos);
}

static const struct file_operations capture_fops = {
	.owner	= THIS_MODULE,
	.open	= simple_open,
	.read	= capture_read,
	.llseek	= default_llseek,
};

/* For a fabric that has started. The caller removes @fabric->debugfs. */
void rfv_fabric_debugfs_add(struct rfv_fabric *fabric, struct dentry *parent)
{
	fabric->debugfs = debugfs_create_dir(fabric->name, parent);
	debugfs_create_file("status", 0444, fabric->debugfs, fabric, &status_fops);
	debugfs_create_file("nodes", 0444, fabric->debugfs, fabric, &nodes_fops);
	debugfs_create_file("tables", 0444, fabric->debugfs, fabric, &tables_fops);
	debugfs_create_file("groups", 0444, fabric->debugfs, fabric, &groups_fops);
	debugfs_create_file("capture", 0400, fabric->debugfs, fabric, &capture_fops);
}
