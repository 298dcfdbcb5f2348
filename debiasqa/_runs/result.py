"""The format of `result.json`, which is also what a run folder is reopened from."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import pydantic

from debiasqa._errors import DebiasQAError, first_line
from debiasqa._plugins.role import ActsIn, Role, role_of
from debiasqa._validation import validated

FORMAT_VERSION = 1

M = TypeVar("M", bound=pydantic.BaseModel)

Scores = dict[str, dict[str, Any]]
"""For each evaluation set, EM and F1 by slice."""


class _Record(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="allow")


class PluginRecord(_Record):
    name: str = pydantic.Field(pattern=r"^[^:]+$")
    """Never `file.py:Class`, so that opening a run folder cannot make debiasqa run a file."""
    package: str
    version: str
    hooks: list[str]
    options: dict[str, Any]
    calibration: dict[str, Any] | None
    acts_in: ActsIn | None = None
    code: str | None = None
    """A hash of its source. The first release recorded neither this nor `acts_in`."""
    defaults: dict[str, Any] | None = None
    """Of the options that have another value. They tell what an older record that lacks one had."""

    @property
    def is_bundled(self) -> bool:
        """A release may rewrite a bundled plugin, and promises that equal options give the same method."""
        return self.package == "debiasqa"

    @property
    def role(self) -> Role:
        return role_of(self.hooks, self.acts_in)

    @pydantic.model_validator(mode="after")
    def _has_a_role(self) -> Self:
        role_of(self.hooks, self.acts_in)
        return self


class ModelRecord(_Record):
    name: str
    revision: str | None
    architecture: str
    sha256: str | None = None
    """Of the files of a model that came from a folder."""


class DataRecord(_Record):
    source: str
    questions: int
    sha256: str
    repairs: dict[str, int]
    skipped: dict[str, str]
    """Why each question left out as invalid was, by id."""
    questions_cut: int = 0
    source_sha256: str | None = None
    """For training data, the hash of the whole source, which its subsets and their control share."""


class Outcome(_Record):
    """How one stack of plugins did."""

    null_threshold: float | None
    scores: Scores


class SweepPoint(Outcome):
    option: str
    value: Any


class Tuned(_Record):
    option: str
    chosen: Any
    values: list[Any]
    f1: list[float]
    """For each value, on the rotated held-out questions."""


class Training(_Record):
    windows: int
    steps: int
    loss: list[dict[str, float]]
    """The mean of each term in each epoch."""
    answers_in_no_window: list[str]
    validation: list[dict[str, int | float]] = []
    """The step, EM and F1 each time that the validation questions were scored."""
    best_step: int | None = None


class Confidence(_Record):
    weights: list[float] = pydantic.Field(min_length=14, max_length=14)
    by_set: dict[str, dict[str, Any]] = {}
    """For each evaluation set, the calibration error and risk against coverage."""


class CellRecord(_Record):
    """What a suite asked for."""

    method: str
    asked: dict[str, Any]
    """The cell's identity, but for its data."""


class Result(Outcome):
    format_version: int = FORMAT_VERSION
    command: Literal["run", "evaluate"]
    out: str | None
    config: dict[str, Any]
    plugins: list[PluginRecord]
    model: ModelRecord
    data: dict[str, DataRecord]
    """By role, such as "train", "validation" or "calibrate", or by "eval/" and the set's name."""
    seed: int | None
    device: str
    precision: str
    processes: int
    versions: dict[str, str]
    scorer: str
    saw_eval_inputs: bool
    timings: dict[str, float]
    training: Training | None
    tuned: list[Tuned] = []
    without_inference_plugins: Outcome | None
    sweep: list[SweepPoint]
    cell: CellRecord | None = None
    confidence: Confidence | None = None
    starting_model: Outcome | None = None
    """With validation, how a model that already answered questions did before it was tuned."""
    weights_sha256: str | None = None
    """Of the weights in the `model` folder beside this result."""


class Begun(_Record):
    """What `run.json` holds."""

    format_version: int = FORMAT_VERSION
    config: dict[str, Any]
    identity: dict[str, Any]


def label(plugins: Iterable[PluginRecord]) -> str:
    """Such as "a,b", with inference plugins last."""
    return ",".join(p.name for p in sorted(plugins, key=lambda p: (p.role.is_inference, p.name))) or "none"


def _read_versioned(path: Path) -> dict[str, Any]:
    """Read one of a run folder's JSON files, unless a newer debiasqa wrote it."""
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        newer = document["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise DebiasQAError(f"{path} is damaged, or not from debiasqa ({first_line(error)}).") from error
    if newer:
        raise DebiasQAError(
            f"{path} has format {document['format_version']}, and this debiasqa reads up to "
            f"{FORMAT_VERSION}. Upgrade debiasqa."
        )
    return document


def read_result(path: Path) -> Result:
    return read_record(path, Result)


def read_record(path: Path, kind: type[M]) -> M:
    return validated(kind, _read_versioned(path), lambda place: f"{path} is damaged: {place}")
