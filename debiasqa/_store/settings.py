"""The settings of a run or an evaluation, the presets, and how they are layered."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from enum import Flag, auto
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
)

from debiasqa._data.memory import as_source
from debiasqa._data.sources import DEMO
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._plugins.specs import as_spec
from debiasqa._shortcuts.registry import load_shortcut, stored_name
from debiasqa._util.errors import DebiasQAError, choices, first_line
from debiasqa._util.files import expanded
from debiasqa._util.validation import argument, check_booleans, last_wins, validated

_SQUAD = {
    "train": "rajpurkar/squad:train",
    "eval": ["rajpurkar/squad:validation"],
    "answer_sentence": "1",
    "max_question": 64,
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": _SQUAD | {"model": "google-bert/bert-base-uncased", "lr": 3e-5, "warmup": 0.0, "epochs": 2},
    "base": _SQUAD
    | {"model": "google-bert/bert-base-uncased", "max_train": 5000, "max_eval": 2000}
    | {"lr": 5e-5, "warmup": 0.05, "epochs": 1},
    "small": _SQUAD | {"max_train": 1500, "max_eval": 2000, "lr": 1e-4, "warmup": 0.05, "epochs": 1},
    "adapt": {
        "model": "distilbert/distilbert-base-cased-distilled-squad",
        "lr": 3e-5,
        "warmup": 0.1,
        "epochs": 2,
        "patience": 4,
        "max_empty_windows": 2,
        "max_question": 64,
    },
}
_PRESET_FORMS = {"paper": ("paper", "authors")}


class Use(Flag):
    """What a setting counts for. Without `EXECUTION` or `CONTENT`, its value is part of the identity."""

    EXECUTION = auto()
    """It says how a run is carried out, and not what the run is, so it may change on resuming."""
    CONTENT = auto()
    """It names files or code, which are part of the identity by what they hold."""
    INHERITED = auto()
    """A run folder or an export brings it along."""
    RECIPE = auto()
    """Runs must share it to be ranked together."""
    WRAP = auto()
    """It is about the data or the plugins, so `wrap` takes it."""
    ANY_READER = auto()
    """It also applies to a function and to a language model."""
    CHAT = auto()
    """It applies to a language model."""


_READING = Use.INHERITED | Use.RECIPE | Use.WRAP
_ASKING = Use.INHERITED | Use.RECIPE | Use.CHAT

CHAT_PREFIX = "openai:"
PROMPT_FIELD = re.compile(r"\{(question|documents|context)\}")


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_list(value: Any) -> Any:
    """A list of dicts is one source."""
    several = isinstance(value, list | tuple) and not any(isinstance(item, Mapping) for item in value[:1])
    return value if several else [value]


def _source(value: Any) -> str:
    if not (source := as_source(value)):
        raise ValueError("Name a file or a data set")
    return source


def _template(value: Any) -> Any:
    """A file, or the template itself, which is what results store."""
    if isinstance(value := _text(value), str) and not PROMPT_FIELD.search(value):
        try:
            value = expanded(value).read_text(encoding="utf-8-sig").strip()
        except (OSError, ValueError) as error:
            raise ValueError(
                f"It is no template, and no UTF-8 file that can be read ({first_line(error)})"
            ) from error
    if isinstance(value, str) and not ("{question}" in value and len(set(PROMPT_FIELD.findall(value))) > 1):
        raise ValueError("A prompt needs {question} and {documents}")
    return value


def _plugin_names(value: Any) -> list[str]:
    given = value.split(",") if isinstance(value, str) else [value] if callable(value) else value
    if not (
        isinstance(given, list | tuple | set | frozenset)
        and all(isinstance(p, str) or callable(p) for p in given)
    ):
        raise ValueError("Input should be a list of plugins")
    names = sorted(filter(None, map(as_spec, given)))
    if len(set(names)) < len(names) or ("none" in names and len(names) > 1):
        raise ValueError("Name each plugin once, or none alone")
    return [name for name in names if name != "none"]


def _dotted(options: Any) -> Any:
    """Accept {"plugin": {"option": value}}, as TOML gives it, for {"plugin.option": value}."""
    if not isinstance(options, Mapping):
        return options
    pairs: list[tuple[str, Any]] = []
    for key, value in options.items():
        nested = isinstance(value, Mapping) and "." not in key
        pairs += [(f"{key}.{inner}", v) for inner, v in value.items()] if nested else [(key, value)]
    return last_wins(pairs, "option")


Source = Annotated[str, PlainValidator(_source), PlainSerializer(lambda source: source[:], return_type=str)]
PluginNames = Annotated[
    list[str],
    PlainValidator(_plugin_names),
    PlainSerializer(lambda specs: [spec[:] for spec in specs], return_type=list[str]),
]
Options = Annotated[dict[str, Any], BeforeValidator(_dotted)]


class Settings(pydantic.BaseModel):
    """What every use of a model needs."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: Annotated[str, BeforeValidator(_text), Field(min_length=1), Use.CONTENT | Use.ANY_READER] = (
        "cross-encoder/ms-marco-MiniLM-L6-v2"
    )
    plugins: Annotated[PluginNames, Use.CONTENT | Use.ANY_READER] = []
    options: Annotated[Options, Use.CONTENT | Use.WRAP | Use.ANY_READER] = {}
    language: Annotated[str, _READING | Use.ANY_READER] = "en"
    max_length: Annotated[PositiveInt, _READING] = 384
    advance: Annotated[PositiveInt, _READING] = 128
    max_question: Annotated[PositiveInt | None, _READING] = None
    max_answer: Annotated[PositiveInt, _READING | Use.CHAT] = 30
    null_threshold: Annotated[float | None, Use.RECIPE | Use.WRAP] = None
    device: Annotated[str, Use.EXECUTION] = "auto"
    precision: Annotated[Literal["auto", "fp32", "tf32", "bf16", "fp16"], Use.EXECUTION] = "auto"
    compile: Annotated[bool, Use.EXECUTION] = False
    micro_batch_size: Annotated[PositiveInt | None, Use.EXECUTION] = None
    prompt: Annotated[str | None, BeforeValidator(_template), _ASKING] = None
    request: Annotated[dict[str, pydantic.JsonValue] | None, _ASKING] = None
    concurrency: Annotated[int, Use.EXECUTION | Use.CHAT] = Field(4, ge=1, le=256)
    timeout: Annotated[PositiveFloat, Use.EXECUTION | Use.CHAT] = 300.0
    max_calls: Annotated[NonNegativeInt | None, Use.EXECUTION | Use.CHAT | Use.ANY_READER] = None

    @classmethod
    def named(cls, use: Use) -> list[str]:
        """The settings that have any part of this use."""
        return [
            name
            for name, field in cls.model_fields.items()
            if any(isinstance(mark, Use) and mark & use for mark in field.metadata)
        ]

    @classmethod
    def for_chat_only(cls) -> list[str]:
        return [name for name in cls.named(Use.CHAT) if name not in cls.named(Use.WRAP)]

    @classmethod
    def layered(cls, *layers: Mapping[str, Any]) -> Self:
        """Later layers win, option by option. None stands for "not given"."""
        values: dict[str, Any] = {}
        for layer in layers:
            for name, value in layer.items():
                if name not in cls.model_fields:
                    raise DebiasQAError(f"There is no setting '{name}'. {choices(name, cls.model_fields)}")
                if name == "options" and isinstance(value, Mapping):
                    value = values.get(name, {}) | _dotted(value)
                if value is not None:
                    values[name] = value
        settings = validated(cls, values, argument)
        check_booleans(values, settings, argument)
        choose_scorer(settings.language, getattr(settings, "scorer", None))
        load_shortcut(getattr(settings, "shortcut", None))
        return settings


class AnswerSettings(Settings):
    """Those of `predict` and `Answerer`."""

    max_question: PositiveInt | None = None
    """A run's own limit is part of its recipe. In answering, a question is cut only if the call says so."""
    whole_words: bool = True
    min_confidence: float | None = Field(None, ge=0, le=1)


class ScoringSettings(Settings):
    """What `run` and `evaluate` share."""

    whole_words: Annotated[bool, Use.RECIPE] = False
    eval: Annotated[list[Source], BeforeValidator(_as_list), Use.CONTENT | Use.ANY_READER] = []
    max_eval: Annotated[PositiveInt | None, Use.ANY_READER] = None
    columns: Annotated[dict[str, str] | None, Use.WRAP | Use.ANY_READER] = None
    skip_invalid: Annotated[bool, Use.WRAP | Use.ANY_READER] = False
    sweep: str | None = None
    scorer: Annotated[str | None, Use.INHERITED | Use.WRAP | Use.ANY_READER] = None
    encoding: Annotated[str | None, Use.CONTENT | Use.WRAP | Use.ANY_READER] = None
    shortcut: Annotated[str | None, AfterValidator(stored_name), Use.RECIPE | Use.WRAP | Use.ANY_READER] = (
        None
    )

    @property
    def scorer_name(self) -> str:
        return choose_scorer(self.language, self.scorer)


class EvaluateSettings(ScoringSettings):
    distractors: Annotated[PositiveInt | None, Use.ANY_READER] = None
    calibrate: Annotated[Source | None, Use.ANY_READER] = None
    fit_confidence: Source | None = None


class RunSettings(ScoringSettings):
    preset: str | None = None
    train: Annotated[Source, Use.CONTENT] = "demo:train"
    answer_sentence: Annotated[Literal["1", "2", "3", "4", "5+", "all"], BeforeValidator(str), Use.WRAP] = (
        "all"
    )
    answer_share: Annotated[float | None, Use.WRAP] = Field(None, ge=0, le=1)
    max_train: Annotated[PositiveInt | None, Use.WRAP] = None
    epochs: Annotated[PositiveInt, Use.RECIPE | Use.WRAP] = Field(2, le=10_000)
    batch_size: Annotated[PositiveInt, Use.RECIPE] = 12
    lr: Annotated[PositiveFloat, Use.RECIPE] = 1e-4
    warmup: Annotated[float, Use.RECIPE] = Field(0.05, ge=0, le=1)
    weight_decay: Annotated[NonNegativeFloat, Use.RECIPE] = 0.0
    max_grad_norm: Annotated[PositiveFloat, Use.RECIPE] = 1.0
    seed: Annotated[int, Use.WRAP] = Field(0, ge=0, lt=2**32)
    max_empty_windows: Annotated[NonNegativeInt | None, Use.RECIPE | Use.WRAP] = None
    validation: Annotated[Source | None, Use.CONTENT] = None
    validation_steps: Annotated[PositiveInt | None, Use.RECIPE] = None
    patience: Annotated[PositiveInt | None, Use.RECIPE] = None
    track: Annotated[list[str], BeforeValidator(_as_list), Use.EXECUTION] = []
    checkpoint_minutes: Annotated[PositiveFloat, Use.EXECUTION] = 5.0
    checkpoint_steps: Annotated[PositiveInt | None, Use.EXECUTION] = None

    @property
    def validates(self) -> bool:
        return bool(self.validation or self.validation_steps or self.patience)

    @property
    def forms(self) -> tuple[str, ...]:
        """The plugin forms that the preset asks for, in order of preference."""
        return _PRESET_FORMS.get(self.preset or "", ())

    def check_trainable(self) -> None:
        if self.model.startswith(CHAT_PREFIX):
            raise DebiasQAError(
                f"{self.model} cannot be trained. Use `debiasqa evaluate` or `debiasqa audit`."
            )
        fields = type(self).model_fields
        if chat := [name for name in self.for_chat_only() if getattr(self, name) != fields[name].default]:
            raise DebiasQAError(
                f"`{chat[0]}` is for a language model, and {self.model} is trained. Leave it out."
            )

    @classmethod
    def resolve(cls, file: str | os.PathLike[str] | None, given: Mapping[str, Any]) -> Self:
        """Layer the preset, the TOML file and the given settings."""
        written = read_toml(Path(file)) if file is not None else {}
        user = cls.layered(written, given)
        if user.preset is not None and user.preset not in PRESETS:
            raise DebiasQAError(f"There is no preset '{user.preset}'. {choices(user.preset, PRESETS)}")
        base = dict(PRESETS[user.preset]) if user.preset else {"eval": ["demo:test"]}
        if "train" in user.model_fields_set and user.train not in DEMO:
            base.pop("eval", None)
        if user.preset == "adapt" and "train" not in user.model_fields_set:
            raise DebiasQAError("`preset='adapt'` tunes a model on your questions. Pass them as `train`.")
        settings = cls.layered(base, {name: getattr(user, name) for name in user.model_fields_set})
        if settings.answer_share is not None and settings.answer_sentence == "all":
            raise DebiasQAError(
                "`answer_share` is the share of one sentence. Name it with `answer_sentence`."
            )
        return settings


def read_toml(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DebiasQAError(f"Cannot read the configuration {path}: {error.strerror}.") from error
    except ValueError as error:
        raise DebiasQAError(f"{path} is not TOML in UTF-8: {first_line(error)}.") from error
    except RecursionError:
        raise DebiasQAError(
            f"{path} is nested too deeply to be read. Settings need three levels at most."
        ) from None
    return with_underscores(document)


def with_underscores(table: Mapping[str, Any]) -> dict[str, Any]:
    return last_wins(((key.replace("-", "_"), value) for key, value in table.items()), "setting")
