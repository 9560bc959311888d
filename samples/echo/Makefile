# SPDX-License-Identifier: GPL-2.0-only

KDIR ?= /lib/modules/$(shell uname -r)/build

.PHONY: modules clean

modules:
	$(MAKE) -C $(KDIR) M=$(CURDIR) modules

echo-client: echo-client.c
	$(CC) -O2 -Wall -Wextra -o $@ $< -lrdmacm -libverbs

clean:
	$(MAKE) -C $(KDIR) M=$(CURDIR) clean
	rm -f echo-client
