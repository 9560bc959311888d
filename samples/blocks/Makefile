# SPDX-License-Identifier: GPL-2.0-only

KDIR ?= /lib/modules/$(shell uname -r)/build

.PHONY: modules clean

modules clean:
	$(MAKE) -C $(KDIR) M=$(CURDIR) $@
