"""Questions that a caller holds in memory."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias

from debiasqa._data.formats.arrow import read_dataset
from debiasqa._data.records import Records, record_from
from debiasqa._util.errors import DebiasQAError

Data: TypeAlias = str | os.PathLike[str] | Iterable[Any]
"""A file, a Hub data set, a pandas DataFrame, a `datasets.Dataset` or a list of dicts."""

_MAX_DEPTH = 64
"""How deep `plain` goes. This ends the recursion in a value that contains itself."""


class InMemory(str):
    """The name under which a table in memory is shown and stored. It carries the table itself."""

    table: Any

    @classmethod
    def of(cls, table: Any) -> Self:
        """Name a table by its type."""
        source = cls(f"<{type(table).__name__} in memory>")
        source.table = table
        return source


def as_source(data: object) -> str:
    """Return the name of a source: a path or a Hub name as it is, and a table as an `InMemory`."""
    if isinstance(data, InMemory):
        return data
    if isinstance(data, str | os.PathLike):
        return str(os.fspath(data))
    if _is_library_type(data, "DatasetDict"):
        raise DebiasQAError('A DatasetDict has several splits. Pass one, such as data["train"].')
    if isinstance(data, bytes) or not isinstance(data, Iterable):
        raise DebiasQAError(
            f"A {type(data).__name__} is no source. Pass a path, a DataFrame, a Dataset or a list of dicts."
        )
    return InMemory.of(list(data) if isinstance(data, Iterator) else data)


def read_memory(table: Any) -> Records:
    """Read a `datasets.Dataset`, a DataFrame, a mapping or any other iterable of rows."""
    if _is_library_type(table, "Dataset") and hasattr(table, "with_format"):
        return read_dataset(table)
    rows: Iterable[object]
    if _is_library_type(table, "DataFrame"):
        rows = _frame_rows(table)
    elif isinstance(table, Mapping):
        rows = [plain(table)]
    else:
        rows = map(plain, table)
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _frame_rows(frame: Any) -> Iterator[dict[str, object]]:
    """Yield a DataFrame's rows. A named index counts as a column."""
    named_indexes = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named_indexes:
        frame = frame.reset_index(named_indexes)
    names = [str(name) for name in frame.columns]
    for row in frame.itertuples(index=False, name=None):
        yield record_from([(name, plain(value)) for name, value in zip(names, row, strict=True)])


def plain(value: Any, depth: int = 0) -> Any:
    """Convert a value to the types that JSON has."""
    if type(value) in (str, int, float, bool, type(None)) or depth > _MAX_DEPTH:
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        return plain(value.tolist(), depth + 1)
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def is_pandas(value: object) -> bool:
    """Tell whether a value is a DataFrame or a Series."""
    return _is_library_type(value, "NDFrame")


def _is_library_type(value: object, name: str) -> bool:
    """Tell whether a value is of the named class of pandas or datasets, without importing either."""
    return any(
        kind.__name__ == name and kind.__module__.startswith(("pandas", "datasets"))
        for kind in type(value).__mro__
    )
