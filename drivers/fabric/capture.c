// SPDX-License-Identifier: GPL-2.0-only
/*
 * Capture of one link, kept in memory as a pcap file of ERF records: the form in
 * which Wireshark takes raw InfiniBand.
 */
#include <linux/fs.h>
#include <linux/seq_file.h>
#include <linux/vmalloc.h>

#include "fabric.h"

#define CAPTURE_SIZE		SZ_16M

#define PCAP_MAGIC		0xa1b2c3d4
#define PCAP_LINKTYPE_ERF	197
#define ERF_TYPE_INFINIBAND	21
#define ERF_VARYING_LENGTH	BIT(2)

struct pcap_header {
	u32 magic;
	u16 major;
	u16 minor;
	u32 reserved[2];
	u32 snap_length;
	u32 link_type;
};

struct record {
	u32 seconds;
	u32 microseconds;
	u32 saved_length;
	u32 length;
	struct {
		__le32 fraction;
		__le32 seconds;
		u8 type;
		u8 flags;
		__be16 length;
		__be16 lost;
		__be16 wire_length;
	} erf;
};

/**
 * struct rfv_capture - a capture; guarded by its fabric's lock
 * @port: one end of the link, or NULL once stopped
 * @packets: how many are in @file
 * @missed: how many more did not fit
 * @length: of @file, which only grows
 * @file: the bytes
 */
struct rfv_capture {
	const struct rfv_port *port;
	unsigned long packets;
	unsigned long missed;
	size_t length;
	u8 file[CAPTURE_SIZE];
};

/* Start to capture the link at a port, in place of any capture that has stopped. */
int rfv_capture_start(struct rfv_port *port)
{
	const struct pcap_header header = {
		.magic = PCAP_MAGIC,
		.major = 2,
		.minor = 4,
		.snap_length = U16_MAX,
		.link_type = PCAP_LINKTYPE_ERF,
	};
	struct rfv_fabric *fabric = port->node->fabric;
	struct rfv_capture *capture = vzalloc(sizeof(*capture));
	int err = 0;

	if (!capture)
		return -ENOMEM;
	capture->port = port;
	capture->length = sizeof(header);
	memcpy(capture->file, &header, sizeof(header));

	mutex_lock(&fabric->capture_lock);
	spin_lock_bh(&fabric->lock);
	if (fabric->capture && fabric->capture->port)
		err = -EBUSY;
	else
		swap(fabric->capture, capture);
	spin_unlock_bh(&fabric->lock);
	mutex_unlock(&fabric->capture_lock);
	vfree(capture);
	return err;
}

/* Stop the capture, if there is one. Unless it is discarded, it can still be read. */
void rfv_capture_stop(struct rfv_fabric *fabric, bool discard)
{
	struct rfv_capture *discarded = NULL;

	mutex_lock(&fabric->capture_lock);
	spin_lock_bh(&fabric->lock);
	if (fabric->capture)
		fabric->capture->port = NULL;
	if (discard)
		swap(fabric->capture, discarded);
	spin_unlock_bh(&fabric->lock);
	mutex_unlock(&fabric->capture_lock);
	vfree(discarded);
}

/* Note a packet that leaves through @out, in a fabric that has a capture. */
void rfv_capture_packet(struct rfv_port *out, struct rfv_ib_packet *packet)
{
	struct rfv_capture *capture = out->node->fabric->capture;
	size_t wire_size = rfv_ib_packet_wire_size(packet);
	struct timespec64 now;
	struct record record;

	lockdep_assert_held(&out->node->fabric->lock);
	if (capture->port != out && capture->port != out->peer)
		return;
	if (capture->missed || sizeof(record) + wire_size > CAPTURE_SIZE - capture->length) {
		capture->missed++;
		return;
	}

	ktime_get_real_ts64(&now);
	record = (struct record) {
		.seconds = now.tv_sec,
		.microseconds = now.tv_nsec / NSEC_PER_USEC,
		.saved_length = sizeof(record.erf) + wire_size,
		.length = sizeof(record.erf) + wire_size,
		.erf = {
			.fraction = cpu_to_le32(div_u64((u64)now.tv_nsec << 32, NSEC_PER_SEC)),
			.seconds = cpu_to_le32(now.tv_sec),
			.type = ERF_TYPE_INFINIBAND,
			/* The low bits name an interface: here, the direction. */
			.flags = ERF_VARYING_LENGTH | (capture->port != out),
			.length = cpu_to_be16(sizeof(record.erf) + wire_size),
			.wire_length = cpu_to_be16(wire_size),
		},
	};
	memcpy(capture->file + capture->length, &record, sizeof(record));
	rfv_ib_packet_to_wire(packet, capture->file + capture->length + sizeof(record));
	capture->length += sizeof(record) + wire_size;
	capture->packets++;
}

ssize_t rfv_capture_read(struct rfv_fabric *fabric, char __user *to, size_t count, loff_t *pos)
{
	ssize_t result = -ENODATA;
	size_t length;

	mutex_lock(&fabric->capture_lock);
	if (fabric->capture) {
		spin_lock_bh(&fabric->lock);
		length = fabric->capture->length;
		spin_unlock_bh(&fabric->lock);
		result = simple_read_from_buffer(to, count, pos, fabric->capture->file, length);
	}
	mutex_unlock(&fabric->capture_lock);
	return result;
}

void rfv_capture_show(struct rfv_fabric *fabric, struct seq_file *seq)
{
	lockdep_assert_held(&fabric->lock);
	if (fabric->capture)
		seq_printf(seq, "captured %lu\nnot_captured %lu\n", fabric->capture->packets,
			   fabric->capture->missed);
}
