"""Parquet, Arrow, and what `datasets` holds or saves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from debiasqa._data import limits
from debiasqa._data.records import Records
from debiasqa._util.errors import DebiasQAError, choices, first_line

_BATCH_ROWS = 256


def read_parquet(stream: IO[bytes]) -> Records:
    """Yield the rows of a Parquet file."""
    import pyarrow.parquet

    with _explained("Parquet file"):
        file = pyarrow.parquet.ParquetFile(stream)
        limits.check_count(file.metadata.num_rows, limits.QUESTIONS, "questions")
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        limits.check_size(sum(group.total_byte_size for group in groups), limits.FILE_BYTES)
        # The file may store a repeated text once. Keep it so until the size of all its copies is checked.
        chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
        shared = {
            chunk.path_in_schema
            for chunk in chunks
            if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
        }
        file = pyarrow.parquet.ParquetFile(stream, read_dictionary=sorted(shared))
        yield from _records(file.iter_batches(_BATCH_ROWS, use_threads=False))


def read_arrow(stream: IO[bytes]) -> Records:
    """Yield the rows of an Arrow file."""
    with _explained("Arrow file"):
        yield from _records(_batches(stream))


def read_saved_dataset(folder: Path, split: str | None = None) -> Records:
    """Read what `Dataset.save_to_disk` wrote, or one split of what `DatasetDict.save_to_disk` wrote."""
    if not any((folder / mark).exists() for mark in ("dataset_dict.json", "state.json")):
        raise DebiasQAError("it is a folder that save_to_disk did not write. Pass one file within it.")
    import datasets

    with _explained("save_to_disk folder"):
        saved = datasets.load_from_disk(folder)
    if isinstance(saved, datasets.DatasetDict):
        if split is None and len(saved) == 1:
            split = next(iter(saved))
        if split not in saved:
            raise DebiasQAError(f"name one of its splits, as {folder}:SPLIT. {choices(split or '', saved)}")
        saved = saved[split]
    return read_dataset(saved)


def read_dataset(dataset: Any) -> Records:
    """Read a `datasets.Dataset`."""
    limits.check_count(len(dataset), limits.QUESTIONS, "questions")
    with _explained("data set"):
        tables = dataset.with_format("arrow").iter(_BATCH_ROWS)
        yield from _records(batch for table in tables for batch in table.to_batches())


def _batches(stream: IO[bytes]) -> Iterator[Any]:
    """Yield the record batches of either of Arrow's formats, the file or the stream."""
    import pyarrow.ipc

    is_indexed = stream.read(6) == b"ARROW1"
    stream.seek(0)
    if is_indexed:
        file = pyarrow.ipc.open_file(stream)
        yield from map(file.get_batch, range(file.num_record_batches))
    else:
        yield from pyarrow.ipc.open_stream(stream)


def _records(batches: Iterable[Any]) -> Records:
    """Yield the rows of record batches, and check their size before they become Python objects."""
    number = 0
    total_size = 0
    for batch in batches:
        batch.validate(full=True)  # pyarrow trusts the offsets in a damaged file, and would crash.
        for start in range(0, len(batch), _BATCH_ROWS):
            rows = batch.slice(start, _BATCH_ROWS)
            size = sum(_unpacked_size(column) for column in rows.columns)
            total_size += size
            limits.check_size(size, limits.DOCUMENT_BYTES)
            limits.check_size(total_size, limits.FILE_BYTES)
            for row in rows.to_pylist():
                number += 1
                yield f"row {number}", row


def _unpacked_size(array: Any) -> int:
    """Return an array's size in bytes, with each repeat of a value counted in full."""
    import pyarrow.compute
    from pyarrow import types

    if types.is_dictionary(array.type) and any(
        kind in str(array.type.value_type) for kind in ("string", "binary")
    ):
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return int(pyarrow.compute.sum(lengths).as_py() or 0)
    if types.is_struct(array.type):
        return sum(map(_unpacked_size, array.flatten()))
    if types.is_list(array.type) or types.is_large_list(array.type):
        return _unpacked_size(array.flatten())
    return int(array.nbytes)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    """Turn whatever pyarrow raises on damaged data into an error that names `what`."""
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise DebiasQAError(f"the {what} is damaged ({first_line(error)}). Save it again.") from error
