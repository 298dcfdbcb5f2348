"""Reading answers in SQuAD's official format, whatever system wrote them."""

from __future__ import annotations

import gzip
import json
import os
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from debiasqa._data import limits
from debiasqa._data.formats import unpacked
from debiasqa._data.formats.text import decode
from debiasqa._errors import DebiasQAError, first_line

_FORMAT = 'Give one JSON object of {"question id": "answer"}, with "" for no answer.'


def read_predictions(source: str | os.PathLike[str] | Mapping[str, str]) -> dict[str, str]:
    """Return the answers by question id, from a file or a mapping."""
    name = "the predictions" if isinstance(source, Mapping) else os.fspath(source)
    try:
        return _checked(source.items() if isinstance(source, Mapping) else _read_pairs(name))
    except DebiasQAError as error:
        raise DebiasQAError(f"Cannot read {name}: {error}") from error


def _read_pairs(name: str) -> Iterable[tuple[object, object]]:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    try:
        with unpacked(path) as stream, decode(stream, path.name) as text:
            content = text.read(limits.DOCUMENT_BYTES + 1)
        limits.check_size(len(content), limits.DOCUMENT_BYTES)
        # Pairs keep a repeated id in sight, and a bare number such as 1.50 stays the text that was written.
        document = json.loads(content, object_pairs_hook=tuple, parse_int=str, parse_float=str, strict=False)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DebiasQAError(f"the gzip file is damaged ({first_line(error)}). Get a fresh copy.") from error
    except OSError as error:
        raise DebiasQAError(f"{error.strerror or error}. Check the path and its permissions.") from error
    except (ValueError, RecursionError) as error:
        raise DebiasQAError(f"it is not one valid JSON document ({first_line(error)}). {_FORMAT}") from error
    if not isinstance(document, tuple):
        raise DebiasQAError(f"it does not hold a JSON object. {_FORMAT}")
    return document


def _checked(pairs: Iterable[tuple[object, object]]) -> dict[str, str]:
    answers: dict[str, str] = {}
    for key, answer in pairs:
        question = str(key)
        if not isinstance(answer, str):
            hint = " The data comes first, and the predictions second." if key == "data" else ""
            raise DebiasQAError(f"the answer for '{question[:80]}' is not text. {_FORMAT}{hint}")
        if answers.setdefault(question, answer) != answer:
            raise DebiasQAError(f"'{question[:80]}' has two different answers. Keep one.")
    if not answers:
        raise DebiasQAError(f"there is no answer in it. {_FORMAT}")
    return answers
