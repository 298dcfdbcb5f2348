"""The formats of `result.json`, `run.json`, `export.json` and `debiasqa.json`."""

from __future__ import annotations

import json
import platform
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Literal, TypeVar

import pydantic

from debiasqa._data.by_text import Draw
from debiasqa._plugins.record import PluginRecord
from debiasqa._store.identity import Identity
from debiasqa._store.migrate import FORMAT_VERSION, migrate
from debiasqa._util.errors import DebiasQAError, first_line
from debiasqa._util.validation import validated

M = TypeVar("M", bound=pydantic.BaseModel)

Scores = dict[str, dict[str, Any]]
"""For each evaluation set, EM and F1 by slice."""


class _Record(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="allow")


class ModelRecord(_Record):
    """The model that a result started from."""

    name: str
    revision: str | None
    architecture: str
    sha256: str | None = None
    """Of the files of a model that came from a folder."""


class DataRecord(_Record):
    """One set of questions, as it was read."""

    source: str
    questions: int
    sha256: str
    repairs: dict[str, int]
    skipped: dict[str, str]
    """By id, why each invalid question was left out."""
    questions_cut: int = 0
    documents: int | None = None
    """Their total, if the questions have lists of them. Positions then count documents, not sentences."""
    source_sha256: str | None = None
    """For training data, the hash of the whole source, which its subsets and their control share.

    For an evaluation set that had seen questions left out, the hash that it has with them.
    """
    seen_left_out: int = 0
    """How many questions of an evaluation set were not scored, as training or calibration had used them."""
    all_seen: bool = False
    """Whether the model was trained or calibrated on this very set, so that its scores are no test."""
    rows_sha256: str | None = None
    """Of an evaluation set's questions, gold answers and slices, as `questions/` holds them."""
    text_sha256: str | None = None
    """For a cell's evaluation set, a hash of the scored questions that any copy of the source shares."""
    source_text_sha256: str | None = None
    """For a cell's training data, such a hash of the whole source. None if ids chose a sample of it."""

    @property
    def whole_sha256(self) -> str:
        """Return the hash of the set as it was read."""
        return self.source_sha256 or self.sha256


class Usage(_Record):
    """What a function's or a language model's answers took, whether or not they came from a cache."""

    calls: int
    prompt_tokens: int
    reply_tokens: int
    faults: dict[str, int]
    """The calls that gave no ordinary reply, by cause."""

    @property
    def tokens(self) -> int:
        """Count the tokens of the prompts and the replies together."""
        return self.prompt_tokens + self.reply_tokens


class Outcome(_Record):
    """How one stack of plugins did."""

    null_threshold: float | None
    scores: Scores
    usage: dict[str, Usage] = {}
    """By evaluation set."""


class SweepPoint(Outcome):
    """The outcome with one value of a swept option."""

    option: str
    value: Any


class Tuned(_Record):
    """An option whose value was chosen or measured on the data."""

    option: str
    asked: Any = "auto"
    """The option's value before it was chosen."""
    chosen: Any
    values: list[Any]
    f1: list[float]
    """For each value, on the rotated questions. An option that was measured has neither."""


class Training(_Record):
    """How training went."""

    windows: int
    steps: int
    loss: list[dict[str, float]]
    """The mean of each term in each epoch."""
    answers_in_no_window: list[str]
    validation: list[dict[str, int | float]] = []
    """The step, EM and F1 each time that the validation questions were scored."""
    best_step: int | None = None


class Confidence(_Record):
    """The fitted weights that give an answer its confidence, and how well they do."""

    weights: list[float] | None = pydantic.Field(default=None, min_length=14, max_length=14)
    """For single passages."""
    list_weights: list[float] | None = pydantic.Field(default=None, min_length=17, max_length=17)
    """For lists of documents."""
    by_set: dict[str, dict[str, Any]] = {}
    """For each evaluation set, the calibration error and risk against coverage."""


class CellRecord(_Record):
    """What a suite asked for."""

    method: str
    asked: Identity
    """The cell's identity, without its data, which the result's `data` describes."""
    draw: Draw = "ids"
    ambiguous_left_out: int = 0
    """How many questions of the training source the draw by text left out, as it cannot place the answer."""
    varied: dict[str, Any] = {}
    """The cell's value of each setting and "plugin.option" that its grid varies."""


class Saved(Outcome):
    """All that decides a model's answers, besides its tensors. `debiasqa.json` holds one."""

    format_version: int = FORMAT_VERSION
    config: dict[str, Any]
    plugins: list[PluginRecord]
    model: ModelRecord
    without_inference_plugins: Outcome | None
    confidence: Confidence | None = None
    files_sha256: Mapping[str, str | None] = {}
    """The files of the model and its plugins, by their paths in the folder. None is an unknown checksum."""

    @property
    def plain(self) -> Outcome:
        """Return the outcome without inference plugins, which is this one if it has none."""
        return self.without_inference_plugins or self


class Result(Saved):
    """What `result.json` holds."""

    command: Literal["run", "evaluate"]
    out: str | None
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
    sweep: list[SweepPoint]
    cell: CellRecord | None = None
    starting_model: Outcome | None = None
    """With validation, how a model that already answered questions did before it was tuned."""
    weights_sha256: str | None = None
    """Of the weights in the `model` folder beside this result."""
    seen_sha256: str | None = None
    """Of the `seen.json` beside this result."""
    ties_by_lot: bool = pydantic.Field(default=True, exclude=True)
    """False if a tie in a shortcut's ranking went to the earlier sentence. Only `migrate` sets it."""


class RunManifest(_Record):
    """What `run.json` holds."""

    format_version: int = FORMAT_VERSION
    config: dict[str, Any]
    identity: Identity
    digest: str
    """The name that the run's checkpoint and its teachers' files bear. It is fixed when the run begins."""


class Agreement(_Record):
    """How an export's answers compare with its model's. Figures are in percent."""

    data: str
    questions: int
    same: float
    model_f1: float
    export_f1: float


class Export(pydantic.BaseModel):
    """What `export.json` holds."""

    format_version: int = FORMAT_VERSION
    model: ModelRecord
    config: dict[str, Any]
    plugins: list[PluginRecord]
    null_threshold: float | None
    confidence: Confidence | None
    int8: bool
    max_positions: int
    padding_id: int
    logit_error: float
    """Against the source model on the demo's questions, as a share of the logits' spread."""
    agreement: Agreement | None = None
    float_layers: int = 0
    """How many of the encoder's matrices an int8 export leaves in float32."""
    sha256: str


def versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that a result depends on."""
    libraries = ("debiasqa", "torch", "transformers", "tokenizers", "accelerate", "datasets", "sentencex")
    found = {"python": platform.python_version()}
    for name in libraries:
        with suppress(PackageNotFoundError):  # Only data from the Hub needs datasets.
            found[name] = version(name)
    return found


def read_record(path: Path, kind: type[M]) -> M:
    """Read a stored JSON file in today's format, whichever release wrote it. A newer format is refused."""
    try:
        document = json.loads(path.read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise DebiasQAError(
                f"{path} has format {document['format_version']}, and this debiasqa reads up to "
                f"{FORMAT_VERSION}. Upgrade debiasqa."
            )
        document = migrate(document, path)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise DebiasQAError(f"{path} is damaged, or not from debiasqa ({first_line(error)}).") from error
    return validated(kind, document, lambda place: f"{path} is damaged: {place}")
