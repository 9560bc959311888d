# SPDX-License-Identifier: GPL-2.0-only
"""The long form of the fuzzer. SEED repeats a run."""

import re
from collections import Counter

import pytest

from test_torture import SEED

# KUnit gives a case five minutes, so a long run is many loads, each with its own seed.
LOADS = 20


@pytest.mark.torture
def test_a_million_mutants(guest, kunit):
    total, states = 0, Counter()
    for seed in range(SEED, SEED + LOADS):
        print(f"seed {seed}")
        case, = kunit(guest, "rfv_fuzz_test", seed=seed, packets=1_000_000 // LOADS,
                      burst=40)
        total += int(re.search(r"mutants (\d+)", case.log)[1])
        for count, state in re.findall(r"(\d+) messages in CM state (\d+)", case.log):
            states[state] += int(count)
    print(f"mutants {total}; CM messages by state {dict(states)}")
    assert states and all(states.values())
    assert total >= 1_000_000
