# SPDX-License-Identifier: GPL-2.0-only
#
# What a user types. The kernel's build system reads Kbuild, not this file.

KDIR ?= /lib/modules/$(shell uname -r)/build
MAKEFLAGS += --no-print-directory

.PHONY: modules demo test torture bench clean help

modules: ## build the modules for the kernel in KDIR (default: the running one)
	@test -d $(KDIR) || { echo "no kernel headers in $(KDIR): install them, or set KDIR" >&2; exit 1; }
	$(MAKE) -C $(KDIR) M=$(CURDIR) modules

demo: ## run the main job in a guest, on a stock kernel
	@scripts/demo

test: ## static checks, KUnit and end-to-end tests; SUITE=name runs one, KERNEL=plain chooses its kernel
	@scripts/test $(SUITE)

torture: ## the long stress tests; takes SUITE too
	@scripts/test --torture $(SUITE)

bench: ## the benchmarks; takes SUITE too
	@scripts/test --bench $(SUITE)

clean: ## remove what was built; the cached kernels stay
	rm -rf build
	if test -d $(KDIR); then $(MAKE) -C $(KDIR) M=$(CURDIR) clean; fi

help: ## show this list
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 12
