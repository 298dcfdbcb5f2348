"""Parquet, Arrow, and the folders that `datasets` saves. pyarrow reads them all, and starts far faster."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from debiasqa._data import limits
from debiasqa._data.records import Records
from debiasqa._errors import DebiasQAError, choices, first_line

_BATCH_ROWS = 256


def read_parquet(stream: IO[bytes]) -> Records:
    import pyarrow.parquet

    with _explained("Parquet file"):
        file = pyarrow.parquet.ParquetFile(stream)
        if file.metadata.num_rows > limits.QUESTIONS:
            raise limits.too_many_questions()
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.check_size(sum(group.total_byte_size for group in groups), limits.FILE_BYTES)
        yield from _records(file.iter_batches(_BATCH_ROWS, use_threads=False))


def read_arrow(stream: IO[bytes]) -> Records:
    with _explained("Arrow file"):
        yield from _records(_batches(stream))


def read_saved_dataset(folder: Path, split: str | None = None) -> Records:
    """Read what `Dataset.save_to_disk` wrote, or one split of what `DatasetDict.save_to_disk` wrote."""
    with _explained("save_to_disk folder"):
        if (folder / "dataset_dict.json").exists():
            splits = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
            if split is None and len(splits) == 1:
                split = splits[0]
            if split not in splits:
                raise DebiasQAError(
                    f"name one of its splits, as {folder}:SPLIT. {choices(split or '', splits)}"
                )
            folder /= str(split)
        if not (folder / "state.json").exists():
            raise DebiasQAError("it is a folder that save_to_disk did not write. Pass one file within it.")
        shards = json.loads((folder / "state.json").read_bytes())["_data_files"]
        yield from _records(_shard_batches([folder / Path(shard["filename"]).name for shard in shards]))


def _shard_batches(shards: list[Path]) -> Iterator[Any]:
    limits.check_size(sum(shard.stat().st_size for shard in shards), limits.FILE_BYTES)
    for shard in shards:
        with shard.open("rb") as stream:
            yield from _batches(stream)


def _batches(stream: IO[bytes]) -> Iterator[Any]:
    import pyarrow.ipc

    is_indexed = stream.read(6) == b"ARROW1"
    stream.seek(0)
    if is_indexed:
        file = pyarrow.ipc.open_file(stream)
        yield from map(file.get_batch, range(file.num_record_batches))
    else:
        yield from pyarrow.ipc.open_stream(stream)


def _records(batches: Iterable[Any]) -> Records:
    number = size = 0
    for batch in batches:
        batch.validate(full=True)  # pyarrow trusts the offsets in a damaged file, and would crash.
        size += batch.nbytes  # Repeated values are stored once, so the file's own figures can be far lower.
        limits.check_size(size, limits.FILE_BYTES)
        for start in range(0, len(batch), _BATCH_ROWS):
            for row in batch.slice(start, _BATCH_ROWS).to_pylist():
                number += 1
                yield f"row {number}", row


@contextmanager
def _explained(what: str) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise DebiasQAError(f"the {what} is damaged ({first_line(error)}). Save it again.") from error
