# SPDX-License-Identifier: GPL-2.0-only
"""The long form of the software adapter's property test."""

import pytest


@pytest.mark.torture
@pytest.mark.kernel("plain")
def test_requests_survive_a_bad_link_for_many_seeds(boot, kunit):
    kunit(boot(), "rfv_soft_test", rounds=600)
