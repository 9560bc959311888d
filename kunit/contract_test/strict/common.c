// SPDX-License-Identifier: GPL-2.0-only
/*
 * The contract's fixture. Kbuild cannot link one object into two modules, so it is
 * compiled again.
 */
#include "../fixture.c"
