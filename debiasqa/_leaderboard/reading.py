"""Finding and reading result files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import pydantic

from debiasqa._data.sources import DEMO
from debiasqa._evaluation.metrics import stored_scorer
from debiasqa._evaluation.repeats import without_question_texts
from debiasqa._evaluation.slices import flat
from debiasqa._leaderboard.entries import SUBSET_SETTINGS, Entry, Slice, refuse
from debiasqa._leaderboard.rows import UNKNOWN_SUBSET, Credit
from debiasqa._store.folder import RunFolder
from debiasqa._store.result import Result
from debiasqa._store.settings import RunSettings, ScoringSettings, Use
from debiasqa._store.stored import StoredSet, read_sets
from debiasqa._store.submission import read_submission
from debiasqa._util.errors import DebiasQAError

_RUN_FILES = ("result.json", "spans.json", "run.json")
"""A folder with any of these is a run, finished or not."""
_SECONDS = pydantic.TypeAdapter(Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)])


def read_entries(folders: Sequence[Path]) -> tuple[list[Entry], dict[str, str]]:
    """Read every result under the folders. Also return the runs that cannot be ranked, each with the reason.

    Damaged results are an error, which names them all.
    """
    entries: list[Entry] = []
    left_out = {}
    faults = []
    for run in _find_runs(folders):
        if not run.result.exists():
            left_out[str(run.path)] = "it has no result.json, so the run is unfinished."
            continue
        try:
            result = run.read_result()
            if any(record.source in DEMO for record in result.data.values()):
                left_out[str(run.path)] = (
                    "it used the demo corpus, which is no benchmark. Give the suite real data with `data`."
                )
            else:
                entries += [_entry(stored) for stored in read_sets(run, result)]
        except DebiasQAError as error:
            faults.append(str(error))
    refuse(faults)
    if not entries:
        reasons = "".join(f"\n  {run}: {reason}" for run, reason in left_out.items())
        raise DebiasQAError(f"There is no result to rank in {', '.join(map(str, folders))}.{reasons}")
    return entries, left_out


def _find_runs(folders: Sequence[Path]) -> list[RunFolder]:
    """List the run folders at any depth. One that is reached by two paths is listed once."""
    by_real_path = {}
    for folder in folders:
        if not folder.is_dir():
            raise DebiasQAError(f"There is no folder {folder}. Pass the `out` of `debiasqa bench` or `run`.")
        for name in _RUN_FILES:
            for file in folder.rglob(name):
                by_real_path[file.parent.resolve()] = file.parent
    return [RunFolder(path) for path in sorted(by_real_path.values())]


def _entry(stored: StoredSet) -> Entry:
    """Read one set's scores and settings, and check them."""
    path = stored.folder.result
    try:
        entry = _parse_entry(stored)
    except KeyError as error:
        raise DebiasQAError(f"{path.parent} is damaged: its files have nothing valid for {error}.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise DebiasQAError(f"{path} is damaged: a score or a setting is not a valid number.") from error

    by_question = entry.spans.f1
    claimed = entry.slices["all"].f1 or 0.0
    if len(by_question) != entry.data.questions or abs(fmean(by_question) - claimed) > 0.01:
        raise DebiasQAError(f"{path} does not agree with the spans.json beside it on '{stored.name}'.")
    return entry


def _parse_entry(stored: StoredSet) -> Entry:
    result, name = stored.result, stored.name
    is_trained = result.command == "run"
    config = result.config
    recipe_keys = _recipe_keys(result)
    keys = [*recipe_keys, *SUBSET_SETTINGS] if is_trained else recipe_keys
    settings = RunSettings(**{key: config[key] for key in keys if config[key] is not None})
    # A training loop of the user's own may leave parts of its recipe unknown.
    recipe = {key: None if config[key] is None else getattr(settings, key) for key in recipe_keys}

    plain = result.without_inference_plugins
    scores = result.scores[name]
    train = result.data["train"] if is_trained else None
    submission = read_submission(stored.folder, result)
    return Entry(
        folder=stored.folder,
        result=result,
        name=name,
        spans=stored.spans,
        train=train,
        train_hash=train.whole_sha256 if train else None,
        eval_hash=stored.data.sha256,
        slices=_slices(scores),
        by_question=_by_question(result, scores),
        scorer=stored_scorer(result.scorer, scores),
        needs_strict=bool(scores.get("number_errors")),
        sweep={str(point.value): _overall_f1(point.scores[name]) for point in result.sweep},
        f1_without_inference=_overall_f1(plain.scores[name]) if plain else None,
        train_seconds=_SECONDS.validate_python(result.timings["train_seconds"]),
        recipe=recipe,
        subset=settings.answer_sentence if is_trained else UNKNOWN_SUBSET,
        share=None if settings.answer_share == 1 else settings.answer_share,
        max_train=settings.max_train,
        credit=Credit(submission.package, submission.version, submission.link) if submission else None,
    )


def _recipe_keys(result: Result) -> list[str]:
    """List the settings that results of this kind must share to be ranked together."""
    if result.command == "run":
        return list(RunSettings.named(Use.RECIPE))
    # An evaluated model's null threshold is its own, and no part of a recipe.
    keys = [key for key in ScoringSettings.named(Use.RECIPE) if key != "null_threshold"]
    if result.cell and result.usage:
        of_language_models = ScoringSettings.named(Use.CHAT | Use.ANY_READER)
        return [key for key in keys if key in of_language_models]
    return keys


def _slices(scores: dict[str, Any]) -> dict[str, Slice]:
    return {name: Slice.model_validate(values) for name, values in flat(scores).items()}


def _by_question(result: Result, scores: dict[str, Any]) -> dict[str, Slice]:
    """Read the scores by question. A run's own questions are private, unless they are its fields'."""
    fields = result.config.get("fields") or {}
    public = scores.get("by_question", {}) if result.cell else list(fields.values())
    by_question = without_question_texts(scores, public)["by_question"]
    return {question: Slice.model_validate(values) for question, values in by_question.items()}


def _overall_f1(scores: dict[str, Any]) -> float:
    return _slices(scores)["all"].f1 or 0.0
