"""The format of `spans.json`: each prediction as offsets, with what a comparison of two systems needs.

It holds no text of the data set, so it can be published where the data cannot.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

import pydantic
from pydantic import Field, NonNegativeInt

from debiasqa._store.migrate import FORMAT_VERSION
from debiasqa._store.result import read_record
from debiasqa._util.files import write_text


class SetSpans(pydantic.BaseModel):
    """One evaluation set. Each list but `failed` has an item for each question."""

    ids: list[str] = Field(min_length=1)
    passages: list[NonNegativeInt]
    """Passages are numbered in order of appearance."""
    starts: list[NonNegativeInt | None]
    ends: list[NonNegativeInt | None]
    """Exclusive. Both offsets are None for "no answer"."""
    f1: list[Annotated[float, Field(ge=0, le=100)]]
    failed: list[str] = []
    """The ids of the questions to which a function or a language model gave no usable reply."""
    generated: bool = False
    """Whether some answers are no span. They may quote the data, so only the predictions file has them."""
    text_ids: list[str] = []
    """In a `bench` cell, names that are made from the questions' text, and so hold in any copy of the set."""

    @pydantic.model_validator(mode="after")
    def _check_lengths(self) -> Self:
        columns = self.ids, self.passages, self.starts, self.ends, self.f1, self.text_ids or self.ids
        if len({len(column) for column in columns}) > 1:
            raise ValueError("its lists differ in length")
        return self


class _File(pydantic.BaseModel):
    sets: dict[str, SetSpans]


def read_spans(path: Path) -> dict[str, SetSpans]:
    """Read the spans of each evaluation set, by its name."""
    return read_record(path, _File).sets


def write_spans(path: Path, sets: Mapping[str, SetSpans]) -> None:
    """Write the spans of each evaluation set, without white space, since they are long."""
    document = {"format_version": FORMAT_VERSION} | _File(sets=dict(sets)).model_dump(exclude_defaults=True)
    write_text(path, json.dumps(document, separators=(",", ":")) + "\n")
