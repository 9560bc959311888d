# SPDX-License-Identifier: GPL-2.0-only
"""Every KUnit suite that is built, or those that scripts/test names."""

import os

import pytest

from rig.build import built, forced_flavours


def pytest_generate_tests(metafunc):
    names = os.environ.get("RFV_KUNIT_SUITES", "").split()
    if not names:
        modules = built((forced_flavours() or ["debug"])[0]).modules()
        names = sorted(ko.stem.removeprefix("rfv_").removesuffix("_test")
                       for ko in modules if ko.stem.endswith("_test"))
    metafunc.parametrize("suite", names)


@pytest.mark.kernel("debug", torture=["rt"])
def test_suite(boot, kunit, suite):
    kunit(boot(), f"rfv_{suite}_test")
