"""Borrowing a setting of the host process, and giving it back as it was."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


def shared_override(change: Callable[[], Iterator[None]]) -> Callable[[], AbstractContextManager[None]]:
    """Like `contextmanager`, but the first thread in makes the change and the last one out undoes it."""
    lock = threading.Lock()
    holders: list[Iterator[None]] = []

    @contextmanager
    def held() -> Iterator[None]:
        with lock:
            steps = holders[0] if holders else change()
            if not holders:
                next(steps)
            holders.append(steps)
        try:
            yield
        finally:
            with lock:
                holders.pop()
                if not holders:
                    next(steps, None)

    return held
