# SPDX-License-Identifier: GPL-2.0-only
#
# Every directory below that has a Kbuild is a module. ONLY="core cm" narrows
# the build to the directories, and the KUnit modules, of those names.

subdir-ccflags-y := -I$(src)/include -I$(obj)/include

# What this kernel has, for <refverbs/compat.h>
$(shell $(CONFIG_SHELL) $(src)/include/refverbs/compat/probe.sh $(srctree)/include \
	$(obj)/include/generated/rfv_probed.h)
clean-files := include/generated/

rfv-dirs := $(patsubst $(src)/%/Kbuild,%,$(wildcard $(src)/drivers/*/Kbuild $(src)/drivers/ulp/*/Kbuild))
ifneq ($(ONLY),)
rfv-dirs := $(filter $(addprefix %/,$(ONLY)),$(rfv-dirs))
endif
obj-m += $(addsuffix /,$(sort $(rfv-dirs)))

# The suites use parts of KUnit that 6.1 lacks, such as deferred actions.
ifneq ($(and $(CONFIG_KUNIT),$(wildcard $(srctree)/include/kunit/static_stub.h),$(wildcard $(src)/kunit)),)
obj-m += kunit/
else
# The end-to-end tests ask for those directories there that need no KUnit.
rfv-fixtures := $(addprefix kunit/,$(RFV_FIXTURES))
obj-m += $(addsuffix /,$(filter $(if $(ONLY),$(addprefix %/,$(ONLY)),%),$(rfv-fixtures)))
endif
