# SPDX-License-Identifier: GPL-2.0-only
"""The long form of the fuzzer. SEED repeats a run."""

import re

import pytest

from test_torture import SEED

# KUnit gives a case five minutes, so a long run is many loads, each with its own seed.
LOADS = 20


@pytest.mark.torture
def test_a_million_mutants(guest, kunit):
    total = 0
    for seed in range(SEED, SEED + LOADS):
        print(f"seed {seed}")
        case, = kunit(guest, "rfv_fuzz_test", seed=seed, packets=1_000_000 // LOADS)
        total += int(re.search(r"mutants (\d+)", case.log)[1])
    print(f"mutants {total}")
    assert total >= 1_000_000
