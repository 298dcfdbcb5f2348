"""File formats, told apart by content. Each turns a file into records, whatever their layout."""

from __future__ import annotations

import gzip
import io
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from debiasqa._data import limits
from debiasqa._data.formats.arrow import read_arrow, read_parquet
from debiasqa._data.formats.delimited import read_delimited
from debiasqa._data.formats.json_text import read_json
from debiasqa._data.formats.table import Header
from debiasqa._data.formats.text import count_lines, decode
from debiasqa._data.formats.xlsx import read_xlsx
from debiasqa._data.records import Records
from debiasqa._util.errors import DebiasQAError, first_line

# The start of a JSON file. It may follow comments or a Markdown fence, so that the error for those
# speaks of JSON rather than of CSV.
_JSON = re.compile(r'(\s*+(#|//|/\*|```).*+)*+\s*+(\{|\[\s*([\[\]{"]|$))')


def read_file(path: Path, columns: Header, encoding: str | None) -> Records:
    """Yield the records of a file, in whichever format its first bytes show."""
    try:
        with unpacked(path) as stream:
            magic = stream.read(8)
            stream.seek(0)
            if magic.startswith(b"PAR1"):
                yield from read_parquet(stream)
            elif magic.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
                yield from read_arrow(stream)
            elif magic.startswith(b"PK\x03\x04"):
                yield from read_xlsx(stream, columns, path.name)
            else:
                yield from _read_text(stream, columns, path.name, encoding)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DebiasQAError(f"the gzip file is damaged ({first_line(error)}). Get a fresh copy.") from error
    except OSError as error:
        raise DebiasQAError(f"{error.strerror or error}. Check the file and its permissions.") from error


def _read_text(stream: IO[bytes], columns: Header, name: str, encoding: str | None) -> Records:
    """Yield the records of a JSON, JSON Lines, CSV or TSV file."""
    with decode(stream, name, encoding) as text:
        is_json = _JSON.match(text.read(limits.MIB))
        # A file that may hold too many questions has its rows counted before any is read.
        count_first = count_lines(text) >= limits.QUESTIONS
        if is_json:
            yield from read_json(text, count_first)
        else:
            yield from read_delimited(text, columns, name, count_first)


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, a pipe or a gzip file as a seekable stream of a size within the limits."""
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("rb"))
        if not path.is_file():  # A pipe can be read only once, so it is copied.
            pipe = stream
            stream = stack.enter_context(tempfile.TemporaryFile())
            while stream.write(pipe.read(limits.MIB)):
                limits.check_size(stream.tell(), limits.DOCUMENT_BYTES)
        size = stream.seek(0, io.SEEK_END)
        limits.check_size(size, limits.FILE_BYTES)
        stream.seek(0)
        is_gzip = stream.read(2) == b"\x1f\x8b"
        stream.seek(0)
        if is_gzip:
            packed = stream
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=packed)))
            while stream.read(limits.MIB):  # Unpack it once, only to check its size.
                limits.check_expansion(packed.tell(), stream.tell())
                limits.check_size(stream.tell(), limits.FILE_BYTES)
            stream.seek(0)
        yield stream
