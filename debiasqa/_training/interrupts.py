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
    """The signals that were received and put off, and the handlers that were set before."""

    def __init__(self, handlers: dict[int, Any]) -> None:
        self._handlers = handlers
        self.received: list[int] = []

    def note(self, number: int, _frame: object) -> None:
        """Keep a signal for later. A second Ctrl-C stops at once."""
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt
        self.received.append(number)

    def pass_on(self) -> bool:
        """Call the handlers that the host, such as a job scheduler, had set. Return whether to stop."""
        received, self.received = self.received, []
        must_stop = False
        for number in received:
            handler = self._handlers[number]
            if number != signal.SIGINT and callable(handler):
                handler(number, None)
            else:
                must_stop = True
        return must_stop


@contextmanager
def deferred_interrupts() -> Iterator[Interrupts]:
    """Collect the signals that would end the process. A second Ctrl-C stops at once."""
    before: dict[int, Any] = {}
    if threading.current_thread() is threading.main_thread():  # No other thread may set a handler.
        for number in _SIGNALS:
            handler = signal.getsignal(number)
            # A process started with nohup ignores SIGHUP, and must go on ignoring it.
            if handler != signal.SIG_IGN or number == signal.SIGINT:
                before[number] = handler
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
