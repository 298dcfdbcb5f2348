"""Finding and reading result files."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Self

import pydantic

from debiasqa._data.example import POSITIONS
from debiasqa._data.sources import DEMO
from debiasqa._errors import DebiasQAError
from debiasqa._runs.identity import digest, public_name
from debiasqa._runs.result import DataRecord, Result, label, read_result
from debiasqa._runs.settings import INHERITED, RunSettings
from debiasqa._runs.spans import SetSpans, read_spans

RECIPE = (
    *("epochs", "batch_size", "lr", "warmup", "weight_decay", "max_grad_norm"),
    *("max_length", "advance", "max_question", "max_answer", "language", "null_threshold"),
)
"""The settings that runs must share to be ranked together."""

_IF_SET = ("whole_words", "patience", "validation_steps", "max_empty_windows", "shortcut")
UNKNOWN = "unknown"
"""The subset of a model that was only evaluated."""

_Percent = Annotated[float, pydantic.Field(ge=0, le=100)]
_SECONDS = pydantic.TypeAdapter(Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)])


class Slice(pydantic.BaseModel):
    n: int
    em: _Percent | None
    f1: _Percent | None

    @pydantic.model_validator(mode="after")
    def _scored(self) -> Self:
        if self.n and None in (self.em, self.f1):
            raise ValueError("a score is missing")
        return self


class _Scores(pydantic.BaseModel):
    all: Slice
    first: Slice
    later: Slice
    by_sentence: dict[str, Slice]


@dataclass(frozen=True)
class Entry:
    """One run's scores on one evaluation set."""

    path: Path
    result: Result
    name: str
    spans: SetSpans
    train: DataRecord | None
    """None for a result of `evaluate`, which does not know how its model was trained."""
    eval: DataRecord
    slices: dict[str, Slice]
    """By "all", "first", "later" and each position."""
    sweep: dict[str, float]
    """F1 for each value of a swept option."""
    f1_without_inference: float | None
    train_seconds: float
    recipe: dict[str, Any]
    subset: str
    share: float | None
    """Of the training answers that lie in the subset's sentence, unless all do."""
    max_train: int | None

    @property
    def plugins(self) -> str:
        return label(self.result.plugins)

    @property
    def model(self) -> str:
        """Without the path of a local one."""
        return public_name(self.result.model.name)

    @property
    def method(self) -> dict[str, str]:
        """Each plugin's version and options. A tuned option is "auto", as its value goes with the seed."""
        plugins = self.result.plugins
        options = {f"{p.name}.{key}": value for p in plugins for key, value in p.options.items()}
        if not self.train:  # Only their answers tell two such models of one name apart.
            options |= {"model": self.model, "answers": digest(self.spans.model_dump())}
        options |= {tuned.option: "auto" for tuned in self.result.tuned}
        return {f"{p.name} version": p.version for p in plugins if not p.is_bundled} | {
            key: _text(value) for key, value in options.items()
        }


def read_entries(folders: Sequence[Path]) -> tuple[list[Entry], dict[str, str]]:
    """Every result under `folders`, and why any run there cannot be ranked. Damage is an error."""
    if absent := [folder for folder in folders if not folder.is_dir()]:
        raise DebiasQAError(f"There is no folder {absent[0]}. Pass the --out of `debiasqa bench` or `run`.")
    marks = ("result.json", "spans.json", "run.json")
    runs = {file.parent.resolve(): file.parent for f in folders for mark in marks for file in f.rglob(mark)}
    entries, left_out, faults = [], {}, []
    for run in sorted(runs.values()):
        try:
            result = read_result(run / "result.json") if (run / "result.json").exists() else None
            if reason := _unranked(result):
                left_out[str(run)] = reason
            elif result:
                entries += _entries(run, result)
        except DebiasQAError as error:
            faults.append(str(error))
    refuse(faults)
    if not entries:
        reasons = "".join(f"\n  {run}: {reason}" for run, reason in left_out.items())
        raise DebiasQAError(f"There is no result to rank in {', '.join(map(str, folders))}.{reasons}")
    return entries, left_out


def completed(entries: Sequence[Entry]) -> list[Entry]:
    """Fill in what older results lack from newer ones, so that their seeds still share a row.

    An option that a plugin gained later had its default. A local model that was stored without a hash is
    the one of that name, if there is only one.
    """
    results = [entry.result for entry in entries]
    defaults = {
        (plugin.name, plugin.is_bundled or plugin.version): plugin.options | plugin.defaults
        for result in results
        for plugin in result.plugins
        if plugin.defaults is not None
    }
    hashed = {(public_name(r.model.name), r.model.sha256): r.model for r in results if r.model.sha256}

    def complete(entry: Entry) -> Entry:
        model = entry.result.model
        namesakes = [other for (name, _), other in hashed.items() if name == entry.model]
        if len(namesakes) == 1 and not (model.sha256 or model.revision):
            [model] = namesakes
        plugins = [
            p.model_copy(
                update={"options": defaults.get((p.name, p.is_bundled or p.version), {}) | p.options}
            )
            for p in entry.result.plugins
        ]
        return replace(entry, result=entry.result.model_copy(update={"model": model, "plugins": plugins}))

    return list(map(complete, entries))


def refuse(faults: Sequence[str]) -> None:
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise DebiasQAError(f"No leaderboard was written. Mend or remove these results:{listed}")


def _unranked(result: Result | None) -> str | None:
    if result is None:
        return "it has no result.json, so the run is unfinished."
    if any(record.source in DEMO for record in result.data.values()):
        return "it used the demo corpus, which is no benchmark. Give the suite real data with --data."
    return None


def _entries(run: Path, result: Result) -> list[Entry]:
    """A model that a suite trained is a run with no evaluation set, and so has none."""
    path, spans, bare = run / "result.json", read_spans(run / "spans.json"), result.without_inference_plugins
    if unscored := [name for name in spans if name not in result.scores]:
        raise DebiasQAError(f"{path} is damaged: it has no scores for '{unscored[0]}'.")
    try:
        trained = result.command == "run"
        shared = RECIPE if trained else [key for key in RECIPE if key in INHERITED]
        keys = (*shared, "answer_sentence", "max_train") if trained else shared
        share = result.config.get("answer_share")
        settings = RunSettings(answer_share=share, **{key: result.config[key] for key in keys})
        recipe = {key: getattr(settings, key) for key in shared}
        recipe |= {key: value for key in _IF_SET if (value := result.config.get(key))}
        entries = [
            Entry(
                path=path,
                result=result,
                name=name,
                spans=spans[name],
                train=result.data["train"] if trained else None,
                eval=result.data[f"eval/{name}"],
                slices=_slices(scores),
                sweep={str(point.value): _f1(point.scores[name]) for point in result.sweep},
                f1_without_inference=_f1(bare.scores[name]) if bare else None,
                train_seconds=_SECONDS.validate_python(result.timings["train_seconds"]),
                recipe=recipe,
                subset=settings.answer_sentence if trained else UNKNOWN,
                share=None if settings.answer_share == 1 else settings.answer_share,
                max_train=settings.max_train,
            )
            for name, scores in result.scores.items()
        ]
        for entry in entries:
            if (
                len(entry.spans.f1) != entry.eval.questions
                or abs(fmean(entry.spans.f1) - _f1(result.scores[entry.name])) > 0.01
            ):
                raise DebiasQAError(f"{path} does not agree with the spans.json beside it on '{entry.name}'.")
    except KeyError as error:
        raise DebiasQAError(f"{run} is damaged: its files have nothing valid for {error}.") from error
    except (ValueError, TypeError) as error:
        raise DebiasQAError(f"{path} is damaged: a score or a setting is not a valid number.") from error
    return entries


def _slices(scores: dict[str, Any]) -> dict[str, Slice]:
    valid = _Scores.model_validate(scores)
    by_position = {position: valid.by_sentence[position] for position in POSITIONS}
    return {"all": valid.all, "first": valid.first, "later": valid.later} | by_position


def _text(option: object) -> str:
    """2 and 2.0 give the same text, as JSON tools turn one into the other."""
    return option if isinstance(option, str) else json.dumps(option).removesuffix(".0")


def _f1(scores: dict[str, Any]) -> float:
    return _Scores.model_validate(scores).all.f1 or 0.0
