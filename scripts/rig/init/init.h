/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RFV_INIT_H
#define RFV_INIT_H

#include <err.h>

/* When init exits the kernel panics, and the host shows the console. */
#define must(call) ({				\
	long result = (call);			\
						\
	if (result < 0)				\
		err(1, "%s", #call);		\
	result;					\
})

void serve(int port);

#endif
