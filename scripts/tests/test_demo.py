# SPDX-License-Identifier: GPL-2.0-only
"""The demonstration checks what it shows; this checks that it gets to its end."""

import subprocess

import pytest

from rig.build import TOP


@pytest.mark.parametrize("flavour", ["stock-6.12",
                                     pytest.param("stock-6.1", marks=pytest.mark.torture)])
def test_demo(flavour):
    demo = subprocess.run([TOP / "scripts/demo", "--kernel", flavour], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert demo.returncode == 0 and "Every check passed" in demo.stdout, demo.stdout
