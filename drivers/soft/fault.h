/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Fault injection, inside the module.
 */
#ifndef _RFV_SOFT_FAULT_H
#define _RFV_SOFT_FAULT_H

#include <refverbs/fault.h>

struct seq_file;

extern const char *const rfv_fault_action_names[RFV_FAULT_MANGLE + 1];

int rfv_faults_show(struct seq_file *seq, void *unused);
int rfv_fault_control_init(void);
void rfv_fault_control_exit(void);

#endif /* _RFV_SOFT_FAULT_H */
