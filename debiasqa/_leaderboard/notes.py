"""What a board's data is, and whether anyone can get it. A results folder may say so in a file of notes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import pydantic

from debiasqa._leaderboard.entries import Entry
from debiasqa._leaderboard.rows import DataSet, short_name
from debiasqa._store.identity import public_name
from debiasqa._store.result import DataRecord
from debiasqa._store.settings import read_toml
from debiasqa._util.validation import validated

NOTES_FILE = "leaderboard-notes.toml"


class _Note(pydantic.BaseModel, extra="forbid", str_strip_whitespace=True):
    """The description of one set of questions. The last three fields say which results it is about."""

    title: str = pydantic.Field(min_length=1)
    public: bool | None = None
    hashes: list[Annotated[str, pydantic.Field(pattern=r"^[0-9a-f]{8,64}$")]] = []
    sources: list[str] = []
    sets: list[str] = []

    @pydantic.model_validator(mode="after")
    def _check_subject(self) -> _Note:
        if not (self.hashes or self.sources or self.sets):
            raise ValueError("Say which data it describes, with hashes, sources or sets")
        return self


class _File(pydantic.BaseModel, extra="forbid"):
    data: list[_Note] = []


_ON_THE_HUB = (
    _Note(title="SQuAD 1.1 train", public=True, sources=["rajpurkar/squad:train"]),
    _Note(title="SQuAD 1.1 dev", public=True, sources=["rajpurkar/squad:validation"]),
)
"""The presets' data, which needs no file of notes."""


def describe_test_set(entries: Sequence[Entry]) -> DataSet:
    """Describe the evaluation set of a board's runs."""
    records = [entry.data for entry in entries]
    name = _commonest(entry.name for entry in entries)
    return _describe(records, _notes_above(entries), set_name=name)


def describe_training_source(entries: Sequence[Entry]) -> DataSet | None:
    """Describe the source from which a board's runs drew their training questions, if they were trained."""
    records = [entry.train for entry in entries if entry.train]
    return _describe(records, _notes_above(entries), set_name=None) if records else None


def _describe(records: Sequence[DataRecord], notes: Sequence[_Note], set_name: str | None) -> DataSet:
    """Apply the note that fits best: one with the data's hash, or else its source, or else its name."""
    sources = {public_name(record.source) for record in records}
    fitting = [
        *(note for note in notes if any(r.whole_sha256.startswith(tuple(note.hashes)) for r in records)),
        *(note for note in notes if sources.intersection(note.sources)),
        *(note for note in notes if set_name in note.sets),
    ]
    source = _commonest(record.source for record in records)
    name = set_name or short_name(source)
    return DataSet(
        name=name,
        title=fitting[0].title if fitting else name,
        source=short_name(source),
        sha256=next(record.whole_sha256 for record in records if record.source == source),
        is_public=fitting[0].public if fitting else None,
    )


def _notes_above(entries: Sequence[Entry]) -> list[_Note]:
    """Read the notes in the folders that hold these results, the nearest folder's first."""
    folders = dict.fromkeys(folder for entry in entries for folder in entry.path.resolve().parents)
    files = [folder / NOTES_FILE for folder in folders if (folder / NOTES_FILE).is_file()]
    return [note for file in files for note in _read_notes(file)] + list(_ON_THE_HUB)


def _read_notes(path: Path) -> list[_Note]:
    return validated(_File, read_toml(path), lambda place: f"{path} is wrong at {place}: it").data


def _commonest(texts: Iterable[str]) -> str:
    return Counter(texts).most_common(1)[0][0]
