"""The settings that each public function takes as keywords, with the types that callers may pass.

Type checkers read these. The defaults and the descriptions are on the fields in `_store/settings.py`.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from debiasqa._data.fields import Fields
from debiasqa._data.memory import Data
from debiasqa._data.sentences import Split

Plugins: TypeAlias = str | Sequence[Any]
"""Names joined by commas, or a list of names, `Plugin` classes and instances."""


class _Reading(TypedDict, total=False):
    """How a model reads questions and passages."""

    options: Mapping[str, Any] | None
    language: str
    split: Split
    fields: Fields | None
    max_length: int
    advance: int
    max_question: int | None
    max_answer: int
    null_threshold: float | None


class ModelKeywords(_Reading, total=False):
    """The settings of `export`."""

    plugins: Plugins | None
    device: str
    precision: str
    compile: bool
    micro_batch_size: int | None


class _Asking(TypedDict, total=False):
    """How a language model is asked."""

    prompt: str | os.PathLike[str] | None
    request: Mapping[str, Any] | None
    concurrency: int
    timeout: float
    max_calls: int | None


class AnswerKeywords(ModelKeywords, _Asking, total=False):
    """The settings of `predict`, `serve` and `Answerer`."""

    whole_words: bool
    min_confidence: float | None


class _Data(TypedDict, total=False):
    """How labelled questions are read and scored."""

    columns: Mapping[str, str] | None
    encoding: str | None
    skip_invalid: bool
    scorer: str | None
    shortcut: str | None


class _Scoring(ModelKeywords, _Data, total=False):
    """The settings that `run` and `evaluate` share."""

    eval: Data | Sequence[Data]
    max_eval: int | None
    sweep: str | None
    whole_words: bool


class EvaluateKeywords(_Scoring, _Asking, total=False):
    """The settings of `evaluate`."""

    distractors: int | None
    calibrate: Data | None
    fit_confidence: Data | None


class WrapKeywords(_Reading, _Data, total=False):
    """The settings of `wrap`."""

    answer_sentence: int | Literal["1", "2", "3", "4", "5+", "all"]
    answer_share: float | None
    max_train: int | None
    max_empty_windows: int | None
    epochs: int
    seed: int


class RunKeywords(_Scoring, WrapKeywords, total=False):
    """The settings of `run`."""

    preset: str | None
    model: Any
    train: Data
    batch_size: int
    lr: float
    warmup: float
    weight_decay: float
    max_grad_norm: float
    validation: Data | None
    validation_steps: int | None
    patience: int | None
    track: str | Sequence[str]
    checkpoint_minutes: float
    checkpoint_steps: int | None
