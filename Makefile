# SPDX-License-Identifier: GPL-2.0-only
#
# What a user types. The kernel's build system reads Kbuild, not this file.

KDIR ?= /lib/modules/$(shell uname -r)/build
MAKEFLAGS += --no-print-directory

.PHONY: modules install dkms deb demo test check torture bench docs clean help

modules: ## build the modules for the kernel in KDIR (default: the running one)
	@test -d $(KDIR) || { echo "no kernel headers in $(KDIR): install them, or set KDIR" >&2; exit 1; }
	$(MAKE) -C $(KDIR) M=$(CURDIR) modules

install: ## install the modules just built, their headers and rfv; takes DESTDIR and PREFIX
	scripts/install modules headers tools

dkms: ## install rfv, and the source for DKMS to build for each kernel
	scripts/install dkms

deb: modules ## make Debian packages in build/
	scripts/install deb

demo: ## run the main job in a guest, on a stock kernel
	@scripts/setup demo
	@scripts/demo

test: ## static checks, KUnit and end-to-end tests; SUITE=name runs one, KERNEL=name or DIR picks the kernel
	@scripts/setup test
	@scripts/test $(SUITE)

check: ## all the static checks; FILES=paths runs the quick ones on those
	@scripts/setup check
	@JOBS=$(or $(JOBS),$(if $(FILES),1,2)) KERNEL= scripts/test static $(if $(FILES),,--all)

torture: ## the long stress tests; takes SUITE
	@scripts/setup torture
	@scripts/test --torture $(SUITE)

bench: ## the benchmarks; takes SUITE
	@scripts/setup bench
	@scripts/test --bench $(SUITE)

docs: ## the manual, in build/docs
	@scripts/setup docs
	@source=$$(scripts/kernel source) && srctree=$$source \
		/usr/bin/python3 -m sphinx -q -E -W --keep-going Documentation build/docs
	@echo "The manual is in build/docs/index.html"

clean: ## remove what was built; the cached kernels stay
	rm -rf build
	if test -d $(KDIR); then $(MAKE) -C $(KDIR) M=$(CURDIR) clean; fi

help: ## show this list
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 10
