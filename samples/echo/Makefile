# SPDX-License-Identifier: GPL-2.0-only
#
# REFVERBS holds the stack's include/ and its Module.symvers for the kernel in
# KDIR. The default is where they are installed; a built checkout will do too.

KDIR ?= /lib/modules/$(shell uname -r)/build
REFVERBS ?= $(dir $(KDIR:/=))refverbs

.PHONY: modules clean

modules:
	$(MAKE) -C $(KDIR) M=$(CURDIR) REFVERBS=$(abspath $(REFVERBS)) \
		KBUILD_EXTRA_SYMBOLS=$(abspath $(REFVERBS))/Module.symvers modules

echo-client: echo-client.c
	$(CC) -O2 -Wall -Wextra -o $@ $< -lrdmacm -libverbs

clean:
	$(MAKE) -C $(KDIR) M=$(CURDIR) clean
	rm -f echo-client
