# SPDX-License-Identifier: GPL-2.0-only
"""The demonstration checks what it shows; this checks that it gets to its end."""

import subprocess

import pytest

from rig.build import TOP


@pytest.mark.parametrize("flavour", [
    "stock-6.12", "latest",
    *(pytest.param(name, marks=pytest.mark.torture) for name in ("stock-6.1", "rt", "arm64"))])
def test_demo(flavour):
    demo = subprocess.run([TOP / "scripts/demo", "--kernel", flavour], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert demo.returncode == 0 and "Every check passed" in demo.stdout, demo.stdout
