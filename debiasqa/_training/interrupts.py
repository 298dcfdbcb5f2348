"""Putting off signals until the training loop has saved."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2") if hasattr(signal, name)
]


class Interrupts:
    def __init__(self, handlers: dict[int, Any]) -> None:
        self._handlers = handlers
        self.received: list[int] = []

    def note(self, number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt
        self.received.append(number)

    def pass_on(self) -> bool:
        """Call the handlers that the host, such as a job scheduler, had set. Returns whether to stop."""
        received, self.received = self.received, []
        handled = [n for n in received if n != signal.SIGINT and callable(self._handlers[n])]
        for number in handled:
            self._handlers[number](number, None)
        return len(handled) < len(received)


@contextmanager
def deferred_interrupts() -> Iterator[Interrupts]:
    """Collect the signals that would end the process. A second Ctrl-C stops at once."""
    can_handle = threading.current_thread() is threading.main_thread()
    before = {n: signal.getsignal(n) for n in _SIGNALS if can_handle}
    # A process started with nohup ignores SIGHUP, and must go on ignoring it.
    before = {n: handler for n, handler in before.items() if handler != signal.SIG_IGN or n == signal.SIGINT}
    interrupts = Interrupts(before)
    for number in before:
        signal.signal(number, interrupts.note)
    try:
        yield interrupts
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if interrupts.pass_on():  # It came during the last save.
        raise KeyboardInterrupt("Stopped and saved at the end of training.")
