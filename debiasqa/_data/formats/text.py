"""From bytes to text."""

from __future__ import annotations

import codecs
import io
import json
import logging
from collections.abc import Iterator
from typing import IO

from debiasqa._data import limits
from debiasqa._errors import DebiasQAError

logger = logging.getLogger("debiasqa")


def decode(stream: IO[bytes], name: str) -> IO[str]:
    """Read UTF-8, UTF-16 or UTF-32, or else Windows-1252. Line ends are left as they are."""
    start = stream.read(4096)
    encoding: str = json.detect_encoding(start)
    if encoding == "utf-8" and start.count(0) > len(start) / 100 + 1:
        raise DebiasQAError(
            "it holds NUL bytes, as .xls and other binary files do. Save it as CSV, JSON, xlsx or Parquet."
        )
    if not _decodes(stream, encoding):
        if encoding != "utf-8" or not _decodes(stream, "cp1252"):
            raise DebiasQAError("its text encoding is unknown or damaged. Save it as UTF-8.")
        encoding = "cp1252"
        logger.warning(
            f"{name} is not UTF-8, and was read as Windows-1252. If that is wrong, save it as UTF-8."
        )
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, newline="")


def lines(text: IO[str]) -> Iterator[str]:
    """Yield the lines from the start, never holding one that is over the limit."""
    text.seek(0)
    while line := text.readline(limits.DOCUMENT_BYTES + 1):
        limits.check_size(len(line), limits.DOCUMENT_BYTES)
        yield line


def count_lines(text: IO[str]) -> int:
    """Count in bulk, so that a file over the limit is refused before it is read line by line."""
    text.seek(0)
    count = 0
    while chunk := text.read(limits.MIB):
        count += max(chunk.count("\n"), chunk.count("\r"))
        limits.check_count(count, limits.LINES, "lines")
    return count


def _decodes(stream: IO[bytes], encoding: str) -> bool:
    stream.seek(0)
    try:
        for _ in codecs.iterdecode(iter(lambda: stream.read(limits.MIB), b""), encoding):
            pass
    except UnicodeError:
        return False
    return True
