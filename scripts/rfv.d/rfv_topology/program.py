# SPDX-License-Identifier: GPL-2.0-only
"""Build the subnet manager's router as a user-space program."""

import hashlib
import os
import platform
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .model import TopologyError

RFV_D = Path(__file__).resolve().parent.parent
SHIM = RFV_D / "route"
ROUTER = RFV_D.parent.parent / "drivers/sm/route"


def sources() -> list[Path]:
    return sorted([*ROUTER.glob("*.[ch]"), *SHIM.glob("*.[ch]")])


def compiler_command() -> str:
    return os.environ.get("CC") or "cc"


def compile_to(program: Path, flags: Sequence[str] = ()) -> None:
    """Replace the program in one step, so that two builds may run at once."""
    program.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=program.parent) as name:
        work = Path(name)
        (work / "linux").mkdir()
        for source in sources():
            for header in re.findall(r"^#include <(linux/\w+\.h)>", source.read_text(), re.M):
                (work / header).touch()
        compiler = subprocess.run(
            [*shlex.split(compiler_command()), "-std=gnu11", "-O2", "-flto", *flags,
             "-I", work, "-I", ROUTER, "-include", SHIM / "shim.h", "-o", work / "program",
             *(source for source in sources() if source.suffix == ".c")],
            capture_output=True, text=True)
        if compiler.returncode:
            raise TopologyError(f"cannot build the router: {' '.join(compiler.stderr.split())}")
        (work / "program").replace(program)


def find() -> Path:
    """Return the program for these sources, compiler and machine, from the cache if it is there."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [*sources(), Path(__file__)]))
    digest.update(repr([compiler_command(), platform.machine()]).encode())
    cache = Path(os.environ.get("RFV_CACHE") or Path.home() / ".cache/refverbs")
    program = cache / f"route-{digest.hexdigest()[:16]}"
    if not program.exists():
        compile_to(program)
    return program
