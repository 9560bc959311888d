// SPDX-License-Identifier: GPL-2.0-only
/*
 * The benchmark's floor: what the packets alone cost. It builds, checksums, sends,
 * receives and copies packets and acks of RoCE's sizes, with ready headers and page
 * fragments. It has no queue, key, lock or timer, and so needs one CPU and no loss.
 *
 * Write "IFACE LOCAL REMOTE REMOTE_MAC" to the parameter "attach" in each of two
 * namespaces. Write "SIZE MTU COUNT ECHO" to "run", and read the nanoseconds back.
 */
#include <crypto/hash.h>
#include <linux/crc32.h>
#include <linux/etherdevice.h>
#include <linux/inet.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <net/udp_tunnel.h>
#include <refverbs/compat/net.h>

#define FLOOR_PORT	4792
#define MAX_SIZE	SZ_64K
#define MAX_LINEAR	512
#define ACK_SIZE	4
#define ICRC_SIZE	4
#define ACK_EVERY	16
#define WINDOW		64

/* What the checksum covers before the payload. The last three stand for a BTH. */
struct headers {
	struct iphdr ip;
	struct udphdr udp;
	u32 is_ack;
	u32 number;
	u32 unused;
};

struct end {
	struct net_device *netdev;
	struct socket *socket;
	struct ethhdr ethernet;
	struct headers headers;
	struct page *source;
	struct page *target;
	u32 sent;
};

static struct end ends[2];
static unsigned int attached;
static struct crypto_shash *crc32_tfm;
static DECLARE_COMPLETION(finished);

/* A run: its packets, and the payload of each. With @echo, each is answered in kind. */
static u32 packets, payload, echo;
static unsigned long long nanoseconds;

static u32 checksum(u32 crc, const void *data, u32 length)
{
	SHASH_DESC_ON_STACK(desc, crc32_tfm);

	if (length < MAX_LINEAR)
		return crc32_le(crc, data, length);
	desc->tfm = crc32_tfm;
	*(u32 *)shash_desc_ctx(desc) = crc;
	crypto_shash_update(desc, data, length);
	return *(u32 *)shash_desc_ctx(desc);
}

static void transmit(struct end *end, bool is_ack, u32 number)
{
	u32 length = is_ack ? ACK_SIZE : payload, offset = number * length % MAX_SIZE;
	u32 linear = length < MAX_LINEAR ? length + ICRC_SIZE : 0;
	u32 size = SKB_HEAD_ALIGN(NET_SKB_PAD + sizeof(struct headers) + linear + ICRC_SIZE);
	void *data = page_address(end->source) + offset, *memory = napi_alloc_frag(size);
	struct sk_buff *skb = memory ? napi_build_skb(memory, size) : NULL;
	struct headers *headers;
	u32 *icrc;

	if (WARN_ON_ONCE(!skb))
		return;
	skb_reserve(skb, NET_SKB_PAD);
	headers = __skb_put_data(skb, &end->headers, sizeof(*headers));
	headers->ip.tot_len = htons(sizeof(*headers) + length + ICRC_SIZE);
	headers->ip.check = ip_fast_csum(&headers->ip, headers->ip.ihl);
	headers->udp.len = htons(sizeof(*headers) - sizeof(headers->ip) + length + ICRC_SIZE);
	headers->is_ack = is_ack;
	headers->number = number;
	if (linear) {
		__skb_put_data(skb, data, length);
		icrc = __skb_put(skb, ICRC_SIZE);
	} else {
		struct page *page = virt_to_head_page(memory);

		icrc = memory;
		get_page(end->source);
		get_page(page);
		skb_fill_page_desc_noacc(skb, 0, end->source, offset, length);
		skb_fill_page_desc_noacc(skb, 1, page, memory - page_address(page), ICRC_SIZE);
		skb_len_add(skb, length + ICRC_SIZE);
	}
	*icrc = checksum(checksum(~0, headers, sizeof(*headers)), data, length);
	skb_reset_network_header(skb);
	memcpy(__skb_push(skb, ETH_HLEN), &end->ethernet, ETH_HLEN);
	skb->protocol = htons(ETH_P_IP);
	skb->dev = end->netdev;
	dev_queue_xmit(skb);
}

static void fill_window(struct end *end, u32 answered)
{
	if (answered == packets)
		complete(&finished);
	while (end->sent < min(packets, answered + (echo ? 1 : WINDOW)))
		transmit(end, false, end->sent++);
}

static int receive(struct sock *sk, struct sk_buff *skb)
{
	const struct headers *headers = (const struct headers *)skb_network_header(skb);
	u32 length = ntohs(headers->ip.tot_len) - sizeof(*headers) - ICRC_SIZE;
	const skb_frag_t *frags = skb_shinfo(skb)->frags;
	const void *data = skb->data_len ? skb_frag_address(frags) : headers + 1;
	const u32 *icrc = skb->data_len ? skb_frag_address(frags + 1) : data + length;
	struct end *end = rcu_dereference_sk_user_data(sk);
	u32 number = headers->number;
	bool is_ack = headers->is_ack;

	WARN_ON_ONCE(*icrc != checksum(checksum(~0, headers, sizeof(*headers)), data, length));
	if (!is_ack)
		memcpy(page_address(end->target) + number * length % MAX_SIZE, data, length);
	napi_consume_skb(skb, 1);

	/* Round trips are signaled, and so acknowledged, as rarely as the workload's. */
	if (!is_ack && (number + 1) % ACK_EVERY == 0)
		transmit(end, true, number);
	if (end == ends && is_ack != echo)
		fill_window(end, number + 1);
	else if (echo && !is_ack)
		transmit(end, false, number);
	return 0;
}

static int run(const char *line, const struct kernel_param *param)
{
	u32 size, mtu, count;
	u64 start;

	if (sscanf(line, "%u %u %u %u", &size, &mtu, &count, &echo) != 4 || echo > 1 ||
	    !is_power_of_2(size) || size > MAX_SIZE || !is_power_of_2(mtu) || mtu > PAGE_SIZE ||
	    attached < ARRAY_SIZE(ends) || num_online_cpus() > 1)
		return -EINVAL;
	payload = min(size, mtu);
	packets = round_up(size / payload * count, ACK_EVERY);
	ends[0].sent = 0;
	reinit_completion(&finished);
	start = ktime_get_ns();
	local_bh_disable();
	fill_window(ends, 0);
	local_bh_enable();
	if (wait_for_completion_interruptible(&finished))
		return -EINTR;
	nanoseconds = ktime_get_ns() - start;
	return memcmp(page_address(ends[0].source), page_address(ends[1].target), size) ? -EIO : 0;
}

static void detach(struct end *end)
{
	if (end->socket)
		udp_tunnel_sock_release(rfv_tunnel_sock(end->socket));
	synchronize_net();
	if (end->source)
		put_page(end->source);
	if (end->target)
		put_page(end->target);
	dev_put(end->netdev);
	*end = (struct end){};
}

static int attach(const char *line, const struct kernel_param *param)
{
	struct udp_port_cfg port = { .family = AF_INET, .local_udp_port = htons(FLOOR_PORT) };
	struct end *end = ends + attached;
	struct udp_tunnel_sock_cfg tunnel = {
		.sk_user_data = end, .encap_type = 1, .encap_rcv = receive,
	};
	char name[IFNAMSIZ], local[16], remote[16], mac[18];
	struct net *net = current->nsproxy->net_ns;

	if (attached == ARRAY_SIZE(ends) ||
	    sscanf(line, "%15s %15s %15s %17s", name, local, remote, mac) != 4 ||
	    !mac_pton(mac, end->ethernet.h_dest))
		return -EINVAL;
	end->netdev = dev_get_by_name(net, name);
	end->source = alloc_pages(GFP_KERNEL | __GFP_COMP, get_order(MAX_SIZE));
	end->target = alloc_pages(GFP_KERNEL | __GFP_COMP, get_order(MAX_SIZE));
	if (!end->netdev || !end->source || !end->target ||
	    udp_sock_create(net, &port, &end->socket)) {
		detach(end);
		return -ENODEV;
	}
	get_random_bytes(page_address(end->source), MAX_SIZE);
	ether_addr_copy(end->ethernet.h_source, end->netdev->dev_addr);
	end->ethernet.h_proto = htons(ETH_P_IP);
	end->headers.ip = (struct iphdr){
		.version = 4, .ihl = 5, .ttl = IPDEFTTL, .protocol = IPPROTO_UDP,
		.saddr = in_aton(local), .daddr = in_aton(remote),
	};
	end->headers.udp.dest = htons(FLOOR_PORT);
	setup_udp_tunnel_sock(net, rfv_tunnel_sock(end->socket), &tunnel);
	attached++;
	return 0;
}

static const struct kernel_param_ops attach_ops = { .set = attach };
static const struct kernel_param_ops run_ops = { .set = run, .get = param_get_ullong };
module_param_cb(attach, &attach_ops, NULL, 0200);
module_param_cb(run, &run_ops, &nanoseconds, 0600);

static int __init rfv_floor_init(void)
{
	crc32_tfm = crypto_alloc_shash("crc32", 0, 0);
	return PTR_ERR_OR_ZERO(crc32_tfm);
}

static void __exit rfv_floor_exit(void)
{
	while (attached)
		detach(&ends[--attached]);
	crypto_free_shash(crc32_tfm);
}

module_init(rfv_floor_init);
module_exit(rfv_floor_exit);
MODULE_DESCRIPTION("Refverbs benchmark: the cost of the packets alone");
MODULE_LICENSE("GPL");
