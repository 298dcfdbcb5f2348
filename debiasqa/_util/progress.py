"""Progress on standard error: a live bar on a terminal, and a line now and then in a log."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from threading import Event
from typing import IO, cast

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from debiasqa._util.terminal import StandardError, printable

_LOG_SECONDS = 30
_CANCEL: ContextVar[Event | None] = ContextVar("cancel", default=None)


class Cancelled(BaseException):
    """The signal that nobody waits for the result. Like KeyboardInterrupt, it passes `except Exception`."""


@contextmanager
def cancelled_by(event: Event) -> Iterator[None]:
    """Stop the work inside with `Cancelled`, at its first report of progress after `event` is set."""
    token = _CANCEL.set(event)
    try:
        _stop_if_cancelled()
        yield
    finally:
        _CANCEL.reset(token)


def _stop_if_cancelled() -> None:
    event = _CANCEL.get()
    if event is not None and event.is_set():
        raise Cancelled


@contextmanager
def progress(
    label: str | None, total: int, *, done: int = 0, unit: str = "windows"
) -> Iterator[Callable[[int, str], None]]:
    """Show progress, and yield the function that reports it. Without a label, nothing is shown.

    That function takes the number of units just finished, and a note to show beside the count.
    """
    if label is None:
        yield lambda *_: _stop_if_cancelled()
        return
    label = printable(label)
    console = Console(file=cast(IO[str], StandardError()), markup=False, emoji=False, highlight=False)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[status]}", markup=False),
        console=console,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task = bar.add_task(label, total=total, completed=done, status="")
    began = logged = time.monotonic()
    done_at_start = done

    def advance(count: int, note: str) -> None:
        nonlocal done, logged
        _stop_if_cancelled()
        done += count
        now = time.monotonic()
        rate = (done - done_at_start) / max(now - began, 1e-6)
        left = timedelta(seconds=round((total - done) / rate)) if rate else "?"
        status = f"{done:,}/{total:,}  {rate:,.1f} {unit}/s  {left} left  {note}".rstrip()
        bar.update(task, completed=done, status=status)
        if bar.disable and (now - logged > _LOG_SECONDS or done == total):
            console.print(f"{label}  {status}", soft_wrap=True)
            logged = now

    with bar:
        yield advance
