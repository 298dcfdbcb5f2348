"""The titles of a source's passages. Examples do not carry them, so they are read apart."""

from __future__ import annotations

from collections.abc import Iterator

from debiasqa._data import limits
from debiasqa._data.columns import fold
from debiasqa._data.field_table import TableColumns
from debiasqa._data.sources import open_source
from debiasqa._util.files import is_pipe


def titles_by_passage(source: str, columns: TableColumns, encoding: str | None) -> dict[str, str]:
    """Map each passage that has a title to it. A pipe cannot be read a second time, and gives none."""
    if is_pipe(source):
        return {}
    _, records = open_source(source, columns, encoding)
    return dict(pair for _, value in records for pair in _titled_passages(value, columns, "", 0))


def _titled_passages(
    value: object, columns: TableColumns, title: str, depth: int
) -> Iterator[tuple[str, str]]:
    """Yield each passage in a value with its own title, or else that of the nearest object around it."""
    if depth > limits.NESTING:
        return
    if isinstance(value, dict):
        own_title = fold(value).get("title")
        if isinstance(own_title, str):
            title = own_title
        passage = next((value[name] for name in columns.match(value).get("context", ())), None)
        if isinstance(passage, str):
            if title:
                yield passage, title
            return
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _titled_passages(item, columns, title, depth + 1)
