/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Making and deleting RoCE links from another module, as the control files of rfv_roce do.
 */
#ifndef _REFVERBS_ROCE_H
#define _REFVERBS_ROCE_H

struct net;

/**
 * rfv_roce_link_add() - make a software adapter on an Ethernet interface
 * @name: of its device
 * @net: held by the caller
 * @interface: a name in @net
 *
 * Context: Process context; takes RTNL.
 * Return: 0; -ENODEV or -EMEDIUMTYPE for a wrong interface, and -EBUSY if it has a link;
 * -EADDRINUSE if RoCE's UDP port is taken there; or an error of rfv_adapter_create().
 */
int rfv_roce_link_add(const char *name, struct net *net, const char *interface);

/**
 * rfv_roce_link_del() - delete a link
 * @name: of its device
 *
 * Context: Process context; takes RTNL, but waits for no ULP.
 * Return: 0, or -ENODEV.
 */
int rfv_roce_link_del(const char *name);

#endif /* _REFVERBS_ROCE_H */
