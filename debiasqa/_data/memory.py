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

_DEEPEST = 64


class InMemory(str):
    """Stands for its table wherever a source's name is shown or stored."""

    table: Any

    @classmethod
    def of(cls, table: Any) -> Self:
        source = cls(f"<{type(table).__name__} in memory>")
        source.table = table
        return source


def as_source(data: object) -> str:
    if isinstance(data, str | os.PathLike):
        return str(os.fspath(data)) if not isinstance(data, InMemory) else data
    if _is(data, "DatasetDict"):
        raise DebiasQAError('A DatasetDict has several splits. Pass one, such as data["train"].')
    if isinstance(data, bytes) or not isinstance(data, Iterable):
        raise DebiasQAError(
            f"A {type(data).__name__} is no source. Pass a path, a DataFrame, a Dataset or a list of dicts."
        )
    return InMemory.of(list(data) if isinstance(data, Iterator) else data)


def read_memory(table: Any) -> Records:
    if _is(table, "Dataset") and hasattr(table, "with_format"):
        return read_dataset(table)
    if _is(table, "DataFrame"):
        named = [name for name in table.index.names if name is not None and name not in table.columns]
        frame = table.reset_index(named) if named else table
        names = list(map(str, frame.columns))
        table = (
            record_from(list(zip(names, map(plain, row), strict=True)))
            for row in frame.itertuples(index=False, name=None)
        )
    else:
        table = map(plain, [table] if isinstance(table, Mapping) else table)
    return ((f"row {number}", row) for number, row in enumerate(table, 1))


def plain(value: Any, depth: int = 0) -> Any:
    """What the value would be after a trip through JSON."""
    if type(value) in (str, int, float, bool, type(None)) or depth > _DEEPEST:
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        return plain(value.tolist(), depth + 1)
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def is_pandas(value: object) -> bool:
    return _is(value, "NDFrame")


def _is(value: object, name: str) -> bool:
    """By name, so that neither pandas nor datasets is imported for a file."""
    return any(
        kind.__name__ == name and kind.__module__.startswith(("pandas", "datasets"))
        for kind in type(value).__mro__
    )
