// SPDX-License-Identifier: GPL-2.0-only
/*
 * The baseline has rfv_perf's own workload and control files. Kbuild cannot link
 * one object into two modules, so they are compiled again.
 */
#include "../../drivers/ulp/perf/control.c"
#include "../../drivers/ulp/perf/run.c"
#include "../../drivers/ulp/perf/workload.c"
