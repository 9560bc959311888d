# SPDX-License-Identifier: GPL-2.0-only
"""Signals end a command by SystemExit, and wait while it must not be cut short.

What a command makes and must undo is made, and undone, with signals held:

    with held():
        make()
        try:
            with allowed():
                use()
        finally:
            undo()
"""

import signal
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


def _leave(number: int, _frame: object) -> NoReturn:
    """Only the first signal counts, so that a second Ctrl-C does not stop the clearing up."""
    for other in ENDING:
        signal.signal(other, lambda *_: None)
    sys.exit(128 + number)


def catch() -> None:
    """Handle the signals that whoever started us, such as nohup, has not turned off."""
    for number in ENDING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _leave)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)


@contextmanager
def _masked(how: int) -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(how, ENDING)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def held() -> AbstractContextManager[None]:
    return _masked(signal.SIG_BLOCK)


def allowed() -> AbstractContextManager[None]:
    return _masked(signal.SIG_UNBLOCK)
