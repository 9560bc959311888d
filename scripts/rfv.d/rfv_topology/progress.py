# SPDX-License-Identifier: GPL-2.0-only
"""Say what a long command is doing. A short one stays quiet."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

FIRST_SECONDS = 2.0
EVERY_SECONDS = 3.0


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Give a function that names the present stage, which standard error gets now and then."""
    start, stages = time.monotonic(), ["starting"]

    def show(*_: object) -> None:
        # A handler may interrupt a print(), and so must not use its buffer.
        with suppress(OSError):
            os.write(2, f"rfv: {time.monotonic() - start:.0f} s: {stages[-1]}\n".encode())

    before = signal.signal(signal.SIGALRM, show)
    signal.setitimer(signal.ITIMER_REAL, FIRST_SECONDS, EVERY_SECONDS)
    try:
        yield stages.append
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
