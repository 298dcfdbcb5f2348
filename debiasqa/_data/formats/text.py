"""From bytes to text."""

from __future__ import annotations

import codecs
import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import chardet

from debiasqa._data import limits
from debiasqa._util.errors import DebiasQAError

logger = logging.getLogger("debiasqa")


@contextmanager
def decode(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[IO[str]]:
    """Read text in the given encoding, or in the one that chardet finds. Line ends are left as they are."""
    chosen = encoding or _guess(stream)
    stream.seek(0)
    try:
        codec = codecs.lookup(chosen).name
        if codec in ("utf-8", "ascii"):
            codec = "utf-8-sig"  # This drops a byte-order mark, if there is one.
        text = io.TextIOWrapper(stream, codec, newline="")
    except LookupError as error:
        raise DebiasQAError(
            f"there is no encoding named '{chosen}'. Pass one such as gbk or cp1252."
        ) from error
    if not encoding and codec != "utf-8-sig":
        logger.warning(f"{name} was read as {chosen}. If that is wrong, pass `encoding`.")
    try:
        yield text
    except UnicodeError as error:
        raise DebiasQAError(f"it is not all in {chosen}. Save it as UTF-8, or pass `encoding`.") from error


def _guess(stream: IO[bytes]) -> str:
    """Ask chardet for a file's encoding."""
    stream.seek(0)
    content = stream.read(limits.DOCUMENT_BYTES)
    guess = chardet.detect(
        content,
        max_bytes=limits.DOCUMENT_BYTES,
        prefer_superset=False,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
    )["encoding"]
    if guess is None:
        raise DebiasQAError(
            "it is binary, as .xls is. Save it as CSV, JSON, xlsx or Parquet, or pass `encoding`."
        )
    return guess


def lines(text: IO[str]) -> Iterator[str]:
    """Yield the lines from the start, never holding one that is over the limit."""
    text.seek(0)
    while line := text.readline(limits.DOCUMENT_BYTES + 1):
        limits.check_size(len(line), limits.DOCUMENT_BYTES)
        yield line


def count_lines(text: IO[str]) -> int:
    """Count the lines in bulk, so that a file over the limit is refused before it is read line by line."""
    text.seek(0)
    count = 0
    while chunk := text.read(limits.MIB):
        count += max(chunk.count("\n"), chunk.count("\r"))
        limits.check_count(count, limits.LINES, "lines")
    return count
