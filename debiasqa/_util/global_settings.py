"""Borrowing a setting of the host process, and giving it back as it was."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


def shared_override(change: Callable[[], Iterator[None]]) -> Callable[[], AbstractContextManager[None]]:
    """Make a context manager that threads can share, from a generator that yields once.

    The first thread in runs `change` up to its yield, which makes the change. The last one out runs the rest,
    which undoes it.
    """
    lock = threading.Lock()
    holders = 0
    steps: Iterator[None] = iter(())

    @contextmanager
    def held() -> Iterator[None]:
        nonlocal holders, steps
        with lock:
            if holders == 0:
                steps = change()
                next(steps)
            holders += 1
        try:
            yield
        finally:
            with lock:
                holders -= 1
                if holders == 0:
                    next(steps, None)

    return held
