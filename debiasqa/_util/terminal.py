"""Standard error, and users' text on a screen."""

from __future__ import annotations

import io
import re
import sys
from contextlib import suppress

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey. Tabs and line ends stay."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


class StandardError(io.TextIOBase):
    """`sys.stderr`, except that a closed pipe or a full disk loses the message and not the work."""

    def __init__(self) -> None:
        self._stream = sys.stderr

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return getattr(self._stream, "encoding", "utf-8")

    def isatty(self) -> bool:
        return self._stream.isatty()

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
            self._stream.flush()
        return len(text)
