"""The settings of a run or an evaluation, the presets, and how they are layered.

A setting's name, type, default and description stand here, on its field. The command line's flags and the
help of the public functions are made from those fields.
"""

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

from debiasqa._data.fields import as_fields
from debiasqa._data.memory import as_source
from debiasqa._data.sentences import Split
from debiasqa._data.sources import DEMO
from debiasqa._evaluation.scorers import STRICT, choose_scorer
from debiasqa._plugins.specs import as_spec
from debiasqa._shortcuts.registry import load_shortcut, stored_name
from debiasqa._util.errors import DebiasQAError, choices, first_line
from debiasqa._util.files import expanded
from debiasqa._util.validation import argument, refuse_boolean_as_number, validated

_SQUAD = {
    "train": "rajpurkar/squad:train",
    "eval": ["rajpurkar/squad:validation"],
    "answer_sentence": "1",
    "max_question": 64,
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {**_SQUAD, "model": "google-bert/bert-base-uncased", "lr": 3e-5, "warmup": 0.0, "epochs": 2},
    "base": {
        **_SQUAD,
        "model": "google-bert/bert-base-uncased",
        "max_train": 5000,
        "max_eval": 2000,
        "lr": 5e-5,
        "warmup": 0.05,
        "epochs": 1,
    },
    "small": {**_SQUAD, "max_train": 1500, "max_eval": 2000, "lr": 1e-4, "warmup": 0.05, "epochs": 1},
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
    """Marks that say how a setting is used.

    A setting's value is part of a run's identity, unless it is marked `EXECUTION` or `CONTENT`.
    """

    EXECUTION = auto()
    """The setting says how a run is carried out, and not what the run is, so it may change on resuming."""
    CONTENT = auto()
    """The setting names files or code. Their content is part of the identity, and their name is not."""
    INHERITED = auto()
    """A run folder or an export supplies the setting, unless the user gives it."""
    RECIPE = auto()
    """Runs are ranked together only if they have the same value."""
    WRAP = auto()
    """The setting is about the data or the plugins, so `wrap` takes it."""
    ANY_READER = auto()
    """The setting also applies to a function and to a language model."""
    CHAT = auto()
    """The setting applies to a language model."""


_READING = Use.INHERITED | Use.RECIPE | Use.WRAP
_ASKING = Use.INHERITED | Use.RECIPE | Use.CHAT

READING = ("language", "split", "fields", "columns", "encoding")
"""The settings that say how a source is read."""

CHAT_PREFIX = "openai:"
PROMPT_FIELD = re.compile(r"\{(question|documents|context)\}")


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_list(value: Any) -> Any:
    """Put a single item in a list. A list of dicts is a single item: one table of questions."""
    if not isinstance(value, list | tuple):
        return [value]
    if value and isinstance(value[0], Mapping):
        return [value]
    return value


def _checked_source(value: Any) -> str:
    source = as_source(value)
    if not source:
        raise ValueError("Name a file or a data set")
    return source


def _read_template(value: Any) -> Any:
    """Return a prompt's template, reading it from a file if one is named. Results store the template."""
    template = _path_as_text(value)
    if not isinstance(template, str):
        return template
    if not PROMPT_FIELD.search(template):
        try:
            template = expanded(template).read_text(encoding="utf-8-sig").strip()
        except (OSError, ValueError) as error:
            raise ValueError(
                f"It is no template, and no UTF-8 file that can be read ({first_line(error)})"
            ) from error
    fields = set(PROMPT_FIELD.findall(template))
    if "question" not in fields or not fields & {"documents", "context"}:
        raise ValueError("A prompt needs {question} and {documents}")
    return template


def _plugin_names(value: Any) -> list[str]:
    """Return the sorted specs of plugins given as "a,b", as one class or instance, or as a list."""
    if isinstance(value, str):
        given = value.split(",")
    elif callable(value):
        given = [value]
    else:
        given = value
    is_list = isinstance(given, list | tuple | set | frozenset)
    if not is_list or not all(isinstance(plugin, str) or callable(plugin) for plugin in given):
        raise ValueError("Input should be a list of plugins")
    names = sorted(spec for spec in map(as_spec, given) if spec)
    if len(set(names)) < len(names) or ("none" in names and len(names) > 1):
        raise ValueError("Name each plugin once, or none alone")
    return [name for name in names if name != "none"]


def _flatten_options(options: Any) -> Any:
    """Turn {"plugin": {"option": value}}, as TOML gives it, into {"plugin.option": value}."""
    if not isinstance(options, Mapping):
        return options
    flat = {}
    for key, value in options.items():
        if isinstance(value, Mapping) and "." not in key:
            for option, option_value in value.items():
                flat[f"{key}.{option}"] = option_value
        else:
            flat[key] = value
    return flat


def _plain_text(text: str) -> str:
    """Copy a string without the table or the plugin that a subclass of `str` may carry."""
    return text[:]


def _plain_texts(texts: list[str]) -> list[str]:
    return [_plain_text(text) for text in texts]


Source = Annotated[str, PlainValidator(_checked_source), PlainSerializer(_plain_text, return_type=str)]
PluginNames = Annotated[
    list[str], PlainValidator(_plugin_names), PlainSerializer(_plain_texts, return_type=list[str])
]
Options = Annotated[dict[str, Any], BeforeValidator(_flatten_options)]
_ModelName = Annotated[str, BeforeValidator(_path_as_text), Field(min_length=1)]
_ShortcutName = Annotated[str | None, AfterValidator(stored_name)]
_AnswerSentence = Annotated[Literal["1", "2", "3", "4", "5+", "all"], BeforeValidator(str)]


class Settings(pydantic.BaseModel):
    """The settings that every use of a model has. A field's docstring is its help text."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
    _refuse_booleans = pydantic.field_validator("*", mode="wrap")(refuse_boolean_as_number)

    model: Annotated[_ModelName, Use.CONTENT | Use.ANY_READER] = "cross-encoder/ms-marco-MiniLM-L6-v2"
    """The model to start from: a Hugging Face model name, a model folder or a run folder."""
    plugins: Annotated[PluginNames, Use.CONTENT | Use.ANY_READER] = []
    """The plugins to use, joined by commas, or "none". `debiasqa plugins list` shows them."""
    options: Annotated[Options, Use.CONTENT | Use.WRAP | Use.ANY_READER] = {}
    """Values for the plugins' options, each of which is named PLUGIN.OPTION."""
    language: Annotated[str, _READING | Use.ANY_READER] = "en"
    """The language of the text, such as de or zh. It selects the sentence splitter and the scorer."""
    # It is no part of a recipe, since the questions' hashes show what it did. Only `migrate` gives it None.
    split: Annotated[Split | None, Use.INHERITED | Use.WRAP | Use.ANY_READER] = "auto"
    """What counts as a sentence. auto takes the lines of a form or a table, and the sentences of prose."""
    fields: Annotated[dict[str, str] | None, Use.INHERITED | Use.WRAP | Use.ANY_READER] = None
    """The values to ask every document for. A table with one row for each document has a column for each.
    A field without a question gets one that is made from its name."""
    max_length: Annotated[PositiveInt, _READING] = 384
    """The number of tokens in a window."""
    advance: Annotated[PositiveInt, _READING] = 128
    """The number of tokens from one window of a long passage to the next."""
    max_question: Annotated[PositiveInt | None, _READING] = None
    """Cut questions at this many tokens. Without a limit, they are read whole."""
    max_answer: Annotated[PositiveInt, _READING | Use.CHAT] = 30
    """The most tokens in an answer. A language model's reply may have 256 unless this is given."""
    null_threshold: Annotated[float | None, Use.RECIPE | Use.WRAP] = None
    """Say "no answer" when its score leads the best span's by more than this."""
    device: Annotated[str, Use.EXECUTION] = "auto"
    """Where the model runs: cpu, cuda, cuda:N or mps. auto is CUDA where there is a GPU."""
    precision: Annotated[Literal["auto", "fp32", "tf32", "bf16", "fp16"], Use.EXECUTION] = "auto"
    """The precision of the arithmetic. auto is mixed precision on CUDA, and fp32 on a CPU."""
    compile: Annotated[bool, Use.EXECUTION] = False
    """Compile the encoder with torch.compile."""
    micro_batch_size: Annotated[PositiveInt | None, Use.EXECUTION] = None
    """The most windows on a device at once. Lower it to save memory."""
    prompt: Annotated[str | None, BeforeValidator(_read_template), _ASKING] = None
    """A language model's prompt, or a file that holds it. It needs {documents} and {question}."""
    request: Annotated[dict[str, pydantic.JsonValue] | None, _ASKING] = None
    """Further fields of each request to a language model. A null value leaves that field out."""
    concurrency: Annotated[int, Use.EXECUTION | Use.CHAT] = Field(4, ge=1, le=256)
    """The most requests that are sent to a language model at once."""
    timeout: Annotated[PositiveFloat, Use.EXECUTION | Use.CHAT] = 300.0
    """The longest wait for one reply of a language model, in seconds."""
    max_calls: Annotated[NonNegativeInt | None, Use.EXECUTION | Use.CHAT | Use.ANY_READER] = None
    """The most calls to a language model or a function. Unless given, it is 10,000, with no limit for
    `serve` and `Answerer`."""

    @classmethod
    def named(cls, use: Use) -> list[str]:
        """Return the names of the settings that have any of the marks in `use`."""
        return [
            name
            for name, field in cls.model_fields.items()
            if any(isinstance(mark, Use) and mark & use for mark in field.metadata)
        ]

    @classmethod
    def for_chat_only(cls) -> list[str]:
        """Return the names of the settings that mean nothing to an extractive model."""
        return [name for name in cls.named(Use.CHAT) if name not in cls.named(Use.WRAP)]

    @classmethod
    def describe(cls, name: str) -> str:
        """Return a setting's description as one line."""
        description = cls.model_fields[name].description or ""
        return " ".join(description.split())

    @classmethod
    def layered(cls, *layers: Mapping[str, Any]) -> Self:
        """Merge and check layers of settings. A later layer wins, and None stands for "not given".

        The plugins' options are merged one by one. A field that is named without a question keeps the
        one that it has in an earlier layer.
        """
        values: dict[str, Any] = {}
        for layer in layers:
            for name, value in layer.items():
                if name not in cls.model_fields:
                    raise DebiasQAError(f"There is no setting '{name}'. {choices(name, cls.model_fields)}")
                if name == "options" and isinstance(value, Mapping):
                    value = values.get(name, {}) | _flatten_options(value)
                if name == "fields" and value is not None:
                    value = as_fields(value, known=values.get(name))
                if value is not None:
                    values[name] = value
        settings = validated(cls, values, argument)
        # These two raise on an unknown name, so that it shows before any long work.
        choose_scorer(settings.language, getattr(settings, "scorer", None))
        load_shortcut(getattr(settings, "shortcut", None))
        return settings

    @property
    def field_questions(self) -> frozenset[str]:
        """Return the questions whose answers are widened to whole values."""
        return frozenset((self.fields or {}).values())

    def with_saved_split(self, saved: Mapping[str, Any]) -> Self:
        """Keep a saved `split` of None, which `layered` passes over, unless another was given."""
        if "split" in self.model_fields_set or saved.get("split", "auto") is not None:
            return self
        return self.model_copy(update={"split": None})


class AnswerSettings(Settings):
    """The settings of `predict`, `serve` and `Answerer`."""

    # It is not inherited here: a run's own limit belongs to its recipe, and would cut users' questions.
    max_question: PositiveInt | None = None
    """Cut questions at this many tokens. Unless it is given, they are read whole."""
    whole_words: bool = True
    """Widen each answer to whole words."""
    min_confidence: float | None = Field(None, ge=0, le=1)
    """Say "no answer" when the confidence is below this value, from 0 to 1."""

    @property
    def field_questions(self) -> frozenset[str]:
        return super().field_questions if self.whole_words else frozenset()


class ScoringSettings(Settings):
    """The settings that `run` and `evaluate` share."""

    whole_words: Annotated[bool, Use.RECIPE] = False
    """Widen each answer to whole words before it is scored."""
    eval: Annotated[list[Source], BeforeValidator(_as_list), Use.CONTENT | Use.ANY_READER] = []
    """The files or Hub data sets (name:split) to score on."""
    max_eval: Annotated[PositiveInt | None, Use.ANY_READER] = None
    """Score on a fixed sample of this many questions from each set."""
    columns: Annotated[dict[str, str] | None, Use.WRAP | Use.ANY_READER] = None
    """The data's own column name for each field, such as "Passage" for the field "context"."""
    skip_invalid: Annotated[bool, Use.WRAP | Use.ANY_READER] = False
    """Leave out the rows that cannot be repaired, and record them."""
    sweep: str | None = None
    """Also score other values of a plugin's option: PLUGIN.OPTION=FIRST:LAST:STEP, or PLUGIN.OPTION=A,B,C."""
    scorer: Annotated[str | None, Use.INHERITED | Use.WRAP | Use.ANY_READER] = None
    """How answers are matched: squad, strict, korquad, mlqa-CODE or contains. Unless given, the language
    decides."""
    encoding: Annotated[str | None, Use.CONTENT | Use.WRAP | Use.ANY_READER] = None
    """The encoding of a text file, such as gbk. Unless it is given, it is detected."""
    shortcut: Annotated[_ShortcutName, Use.RECIPE | Use.WRAP | Use.ANY_READER] = None
    """What ranks the sentences: position (the default), overlap, or your own, by name or as FILE.py:Class."""

    @property
    def scorer_name(self) -> str:
        """Return the name of the scorer that was given, or else of the language's."""
        return choose_scorer(self.language, self.scorer)

    @property
    def choosing_scorer(self) -> str:
        """Return the scorer by which the best step and the null threshold are chosen.

        A field's value is of use only if it is wholly right, so fields take the strict match.
        """
        return STRICT if self.fields and self.scorer is None else self.scorer_name

    @property
    def reading(self) -> dict[str, Any]:
        """Return the settings that say how a source is read, as the keywords of `load`."""
        return {name: getattr(self, name) for name in READING}


class EvaluateSettings(ScoringSettings):
    """The settings of `evaluate`."""

    distractors: Annotated[PositiveInt | None, Use.ANY_READER] = None
    """Put each question's passage among this many of the most similar other passages."""
    calibrate: Annotated[Source | None, Use.ANY_READER] = None
    """The questions on which to calibrate the plugins and the null threshold."""
    fit_confidence: Source | None = None
    """The labelled questions on which to fit each answer's confidence."""


class RunSettings(ScoringSettings):
    """The settings of `run`."""

    preset: str | None = None
    """A named group of settings. adapt tunes a QA model on your data. small, base and paper use SQuAD."""
    train: Annotated[Source, Use.CONTENT] = "demo:train"
    """The file or Hub data set (name:split) to train on."""
    answer_sentence: Annotated[_AnswerSentence, Use.WRAP] = "all"
    """Train only on the questions whose answer starts in this sentence."""
    answer_share: Annotated[float | None, Use.WRAP] = Field(None, ge=0, le=1)
    """Take only this share of the answers from the chosen sentence, and the rest from the other sentences."""
    max_train: Annotated[PositiveInt | None, Use.WRAP] = None
    """Train on a fixed sample of this many questions."""
    epochs: Annotated[PositiveInt, Use.RECIPE | Use.WRAP] = Field(2, le=10_000)
    """The number of passes over the training set."""
    batch_size: Annotated[PositiveInt, Use.RECIPE] = 12
    """The number of windows in an optimizer step, over all devices."""
    lr: Annotated[PositiveFloat, Use.RECIPE] = 1e-4
    """The peak learning rate."""
    warmup: Annotated[float, Use.RECIPE] = Field(0.05, ge=0, le=1)
    """The share of the steps in which the learning rate rises."""
    weight_decay: Annotated[NonNegativeFloat, Use.RECIPE] = 0.0
    """AdamW's weight decay."""
    max_grad_norm: Annotated[PositiveFloat, Use.RECIPE] = 1.0
    """Clip the gradients to this norm."""
    seed: Annotated[int, Use.WRAP] = Field(0, ge=0, lt=2**32)
    """The seed of new weights, the order of the data and dropout."""
    max_empty_windows: Annotated[NonNegativeInt | None, Use.RECIPE | Use.WRAP] = None
    """Train on at most this many of a question's windows that do not hold its answer."""
    validation: Annotated[Source | None, Use.CONTENT] = None
    """The questions to score during training. The best step is kept."""
    validation_steps: Annotated[PositiveInt | None, Use.RECIPE] = None
    """The number of steps between validations. Unless it is given, it is a quarter of an epoch."""
    patience: Annotated[PositiveInt | None, Use.RECIPE] = None
    """Stop after this many validations without a better F1."""
    track: Annotated[list[str], BeforeValidator(_as_list), Use.EXECUTION] = []
    """The trackers of accelerate to log to, such as tensorboard."""
    checkpoint_minutes: Annotated[PositiveFloat, Use.EXECUTION] = 5.0
    """The number of minutes between checkpoints."""
    checkpoint_steps: Annotated[PositiveInt | None, Use.EXECUTION] = None
    """Also write a checkpoint at every multiple of this step."""

    @property
    def validates(self) -> bool:
        """Tell whether the run scores validation questions while it trains."""
        return bool(self.validation or self.validation_steps or self.patience)

    @property
    def forms(self) -> tuple[str, ...]:
        """Return the plugin forms that the preset asks for, in order of preference."""
        return _PRESET_FORMS.get(self.preset or "", ())

    def check_trainable(self) -> None:
        """Refuse a language model, and any setting that only a language model has."""
        if self.model.startswith(CHAT_PREFIX):
            raise DebiasQAError(
                f"{self.model} cannot be trained. Use `debiasqa evaluate` or `debiasqa audit`."
            )
        for name in self.for_chat_only():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise DebiasQAError(
                    f"`{name}` is for a language model, and {self.model} is trained. Leave it out."
                )

    @classmethod
    def resolve(cls, file: str | os.PathLike[str] | None, given: Mapping[str, Any]) -> Self:
        """Layer the preset, the TOML file and the given settings, in rising order of priority."""
        from_file = {} if file is None else read_toml(Path(file))
        user = cls.layered(from_file, given)
        user_values = {name: getattr(user, name) for name in user.model_fields_set}
        settings = cls.layered(user._preset_values(), user_values)
        if settings.answer_share is not None and settings.answer_sentence == "all":
            raise DebiasQAError(
                "`answer_share` is the share of one sentence. Name it with `answer_sentence`."
            )
        return settings

    def _preset_values(self) -> dict[str, Any]:
        """Return the values that lie under the user's own: the preset's, or else the demo's."""
        if self.preset is not None and self.preset not in PRESETS:
            raise DebiasQAError(f"There is no preset '{self.preset}'. {choices(self.preset, PRESETS)}")
        gave_train = "train" in self.model_fields_set
        if self.preset == "adapt" and not gave_train:
            raise DebiasQAError("`preset='adapt'` tunes a model on your questions. Pass them as `train`.")
        values = dict(PRESETS[self.preset]) if self.preset else {"eval": ["demo:test"]}
        if gave_train and self.train not in DEMO:
            values.pop("eval", None)  # The run is scored on a held-out part of the user's data.
        return values


def read_toml(path: Path) -> dict[str, Any]:
    """Read a file of settings or a suite."""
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
    """Spell keys such as `max-train` as the settings are named."""
    return {key.replace("-", "_"): value for key, value in table.items()}
