// SPDX-License-Identifier: GPL-2.0-only
/*
 * The way from the IP layer to a link: a netfilter hook, after all of the firewall's.
 *
 * UDP would take a train apart before a tunnel's socket sees it, whether it has crossed a
 * veth or was put together by GRO. So where UDP has nothing to check, the hook hands the
 * packet to the socket itself. Otherwise it types a train as the tunnel's, which UDP leaves
 * whole. A socket that is not a tunnel's would get trains whole too, but only through a
 * queue that all CPUs share.
 */
#include <linux/netfilter.h>
#include <net/ip.h>
#include <net/udp.h>
#include <net/xfrm.h>

#include "roce.h"

#ifdef CONFIG_NETFILTER
static __always_inline bool is_for_link(const struct roce_link *link, struct sk_buff *skb,
					bool ipv4)
{
	return (ipv4 ? ip_hdr(skb)->protocol : ipv6_hdr(skb)->nexthdr) == IPPROTO_UDP &&
	       (ipv4 ? IPCB(skb)->iif : IP6CB(skb)->iif) == link->netdev->ifindex &&
	       skb->pkt_type == PACKET_HOST &&
	       pskb_may_pull(skb, skb_transport_offset(skb) + sizeof(struct udphdr)) &&
	       udp_hdr(skb)->dest == htons(ROCE_UDP_PORT);
}

/* Connection tracking has a hook of the same priority, which must not be skipped. */
static inline bool only_links_follow(const struct roce_link *link,
				     const struct nf_hook_entries *entries, nf_hookfn *hook)
{
	int i = entries ? entries->num_hook_entries : 0;

	while (i-- && entries->hooks[i].hook == hook)
		if (entries->hooks[i].priv == link)
			return true;
	return false;
}

static __always_inline bool udp_would_pass(struct sock *sk, struct sk_buff *skb, bool ipv4)
{
	const struct udphdr *udp = udp_hdr(skb);

	return ntohs(udp->len) == skb->len - skb_transport_offset(skb) &&
	       (!udp->check || skb_csum_unnecessary(skb)) &&
	       (ipv4 ? xfrm4_policy_check(sk, XFRM_POLICY_IN, skb) :
		       xfrm6_policy_check(sk, XFRM_POLICY_IN, skb));
}

static __always_inline unsigned int input(struct roce_link *link, struct sk_buff *skb,
					  const struct nf_hook_entries *entries, nf_hookfn *hook,
					  bool ipv4)
{
	struct sock *sk = (ipv4 ? link->socket4 : link->socket6)->sk;

	if (!is_for_link(link, skb, ipv4))
		return NF_ACCEPT;
	if (skb_is_gso(skb) && (skb_shinfo(skb)->gso_type & ~SKB_GSO_DODGY) != SKB_GSO_UDP_L4)
		return NF_ACCEPT;
	/* A packet that a rule has queued for a program comes back with softirqs on. */
	if (likely(in_softirq() && only_links_follow(link, entries, hook) &&
		   udp_would_pass(sk, skb, ipv4))) {
		__skb_pull(skb, skb_transport_offset(skb));
		rfv_roce_receive(sk, skb);
		return NF_STOLEN;
	}
	if (skb_is_gso(skb) && !skb_unclone(skb, GFP_ATOMIC | __GFP_NOWARN))
		skb_shinfo(skb)->gso_type |= SKB_GSO_UDP_TUNNEL;
	return NF_ACCEPT;
}

static unsigned int input_ipv4(void *link, struct sk_buff *skb, const struct nf_hook_state *state)
{
	return input(link, skb, rcu_dereference(state->net->nf.hooks_ipv4[NF_INET_LOCAL_IN]),
		     input_ipv4, true);
}

static unsigned int input_ipv6(void *link, struct sk_buff *skb, const struct nf_hook_state *state)
{
	return input(link, skb, rcu_dereference(state->net->nf.hooks_ipv6[NF_INET_LOCAL_IN]),
		     input_ipv6, false);
}

static int take_trains(struct socket *socket)
{
	int on = 1;

	return socket->ops->setsockopt(socket, SOL_UDP, UDP_GRO, KERNEL_SOCKPTR(&on), sizeof(on));
}

/* For a link whose sockets are open. */
int rfv_roce_input_start(struct roce_link *link)
{
	int err = take_trains(link->socket4);

	if (!err && link->ipv6)
		err = take_trains(link->socket6);
	for (int i = 0; i < ARRAY_SIZE(link->hooks); i++)
		link->hooks[i] = (struct nf_hook_ops){
			.hook = i ? input_ipv6 : input_ipv4,
			.priv = link,
			.pf = i ? NFPROTO_IPV6 : NFPROTO_IPV4,
			.hooknum = NF_INET_LOCAL_IN,
			.priority = INT_MAX,
		};
	return err ?: nf_register_net_hooks(dev_net(link->netdev), link->hooks, 1 + link->ipv6);
}

/* The hooks may be running until a grace period has passed. */
void rfv_roce_input_stop(struct roce_link *link)
{
	nf_unregister_net_hooks(dev_net(link->netdev), link->hooks, 1 + link->ipv6);
}
#else
int rfv_roce_input_start(struct roce_link *link)
{
	return 0;
}

void rfv_roce_input_stop(struct roce_link *link)
{
}
#endif
