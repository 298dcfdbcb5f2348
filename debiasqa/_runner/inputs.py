"""Choosing the questions that a run trains on, calibrates on and is scored on."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from debiasqa._data.corpus import load
from debiasqa._data.distractors import with_distractors
from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._data.sampling import hold_out, sample
from debiasqa._evaluation.scripts import check_script
from debiasqa._runner.selection import Selection
from debiasqa._runner.trainable import (
    at_position,
    from_gold_documents,
    mixed,
    with_offsets,
    with_repeated_values,
)
from debiasqa._shortcuts.registry import ranked
from debiasqa._store.migrate import needs_every_offset
from debiasqa._store.result import DataRecord
from debiasqa._store.seen import Seen, read_seen
from debiasqa._store.settings import RunSettings, ScoringSettings, Settings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import file_name

__all__ = [
    "THRESHOLD_QUESTIONS",
    "Inputs",
    "Selection",
    "draw_training",
    "hold_back",
    "read",
    "read_evals",
    "read_for_run",
    "read_train",
]

_log = logging.getLogger("debiasqa")

_HELD_OUT_SHARE = 0.1
_VALIDATION_QUESTIONS = 500
THRESHOLD_QUESTIONS = 2000
"""About the most questions on which a null threshold is chosen."""


@dataclass(frozen=True)
class Inputs:
    """A task's questions, by what they are for."""

    evals: list[Selection]
    """The sets that are scored."""
    train: Selection | None = None
    """What plugins calibrate on, and for a run what it trains on."""
    threshold: Selection | None = None
    """What the null threshold is chosen on."""
    tuning: Selection | None = None
    """What plugins have their options chosen on, once rotated."""
    validation: Selection | None = None
    """What is scored during training, to keep the best step."""
    confidence: Selection | None = None
    """What an answer's confidence is fitted on."""
    seen_before: Seen = field(default_factory=Seen)
    """What the starting model remembers."""

    @cached_property
    def seen(self) -> Seen:
        """Return what the model has read once it is trained and calibrated."""
        parts = self._fitted_on().values()
        return self.seen_before.plus(example for part in parts for example in part.examples)

    def scored_on(self, evals: Sequence[Selection]) -> Inputs:
        """Add evaluation sets, without their seen questions. A set of nothing else is kept, and marked."""
        kept = []
        for selection in evals:
            if selection.sha256 in self.seen.sets or all(map(self.seen.has_question, selection.examples)):
                _log.warning(
                    "The model is trained or calibrated on %s, so its scores there are no test.",
                    selection.name,
                )
                kept.append(replace(selection, all_seen=True))
            else:
                kept.append(selection.without(self.seen))
        return replace(self, evals=kept)

    def _fitted_on(self) -> dict[str, Selection]:
        """Return the questions that shape the model in any way, by their role."""
        by_role = {
            "train": self.train,
            "threshold": self.threshold,
            "tuning": self.tuning,
            "validation": self.validation,
            "confidence": self.confidence,
        }
        return {role: part for role, part in by_role.items() if part}

    def held_out_records(self) -> dict[str, DataRecord]:
        """Describe, by role, the questions that shape the model without being trained on."""
        return {role: part.record() for role, part in self._fitted_on().items() if role != "train"}

    def by_source(self, settings: Settings) -> dict[str, list[Example]]:
        """Return the questions that a plugin's calibration or tuning can ask for, by their source."""
        return {
            "train": self.train.on_passages(settings) if self.train else [],
            "held_out": self.tuning.on_passages(settings) if self.tuning else [],
            "eval": [example for part in self.evals for example in part.on_passages(settings)],
        }

    def described(self) -> dict[str, str]:
        """Describe the questions for a run's identity."""
        roles: dict[str, Sequence[Selection | None]] = {
            "train": [self.train, self.threshold, self.tuning],
            "validation": [self.validation],
            "eval": self.evals,
        }
        return {role: "; ".join(_described(part) for part in parts if part) for role, parts in roles.items()}

    def overlap(self) -> int:
        """Count the evaluation questions on passages that training or calibration has read."""
        return sum(self._overlap_of(part) for part in self.evals)

    def _overlap_of(self, part: Selection) -> int:
        if part.all_seen:
            return len(part.examples)
        return sum(self.seen.has_passage(example) for example in part.examples)

    def warn_of_overlap(self, step: str) -> None:
        """Warn of scored questions on passages that `step`, such as "training", also uses."""
        # A set that was seen whole has had a warning of its own.
        counts = {"evaluation": sum(self._overlap_of(part) for part in self.evals if not part.all_seen)}
        if self.validation and self.train:
            passages = {example._passage for example in self.train.examples}
            counts["validation"] = sum(example._passage in passages for example in self.validation.examples)
        for role, count in counts.items():
            if count:
                _log.warning("%d %s questions are on passages that %s also uses.", count, role, step)


def _described(part: Selection) -> str:
    """Describe a set as it was read, with any seen questions."""
    sha256 = part.record().whole_sha256 if part.seen_left_out else part.sha256
    return f"{len(part.examples) + part.seen_left_out} questions with hash {sha256[:12]}"


def read(source: str, settings: ScoringSettings, size: int | None = None) -> Selection:
    """Read a source, or a fixed sample of at most `size` of its questions."""
    corpus = load(source, on_invalid="skip" if settings.skip_invalid else "stop", **settings.reading)
    if not corpus.examples:
        raise DebiasQAError(
            f"{source} has no valid question. `debiasqa audit` lists what is wrong with them."
        )
    check_script(corpus.name, corpus.examples, settings.language, settings.scorer)
    skipped = {row.id: row.cause for row in corpus.invalid}
    examples = sample(corpus.examples, size)
    distractors = getattr(settings, "distractors", None)  # Only `evaluate` has this setting.
    if distractors:
        examples = with_distractors(examples, distractors, corpus.examples)
    return Selection(corpus.name, source, ranked(examples, settings.shortcut), corpus.repairs, skipped)


def read_evals(settings: ScoringSettings) -> list[Selection]:
    """Read the evaluation sets, and give them names that differ even as file names."""
    evals: dict[str, Selection] = {}
    for source in settings.eval:
        selection = read(source, settings, settings.max_eval)
        name, copy = selection.name, 1
        while file_name(name).lower() in evals:
            copy += 1
            name = f"{selection.name}-{copy}"
        evals[file_name(name).lower()] = replace(selection, name=name)
    return list(evals.values())


def read_train(settings: RunSettings) -> Selection:
    """Read the whole training source."""
    source = read(settings.train, settings)
    return replace(source, source_sha256=source.sha256)


def read_for_run(settings: RunSettings, tuning_size: int) -> Inputs:
    """Read all of a run's questions. Without `eval`, some training passages are held out to score on."""
    train = read_train(settings)
    evals = read_evals(settings)
    if not evals:
        train, held = _split(train, _HELD_OUT_SHARE, "Pass `eval`.")
        evals = [replace(held, name=f"{train.name}-held-out").sampled(settings.max_eval)]
    inputs = draw_training(train, settings, tuning_size).scored_on(evals)
    inputs.warn_of_overlap("training")
    return inputs


def draw_training(source: Selection, settings: RunSettings, tuning_size: int) -> Inputs:
    """Split a training source into what is trained on, and what is held out for each choice."""
    validation = None
    if settings.validation:
        validation = read(settings.validation, settings)
    elif settings.validates:
        share = min(_HELD_OUT_SHARE, _VALIDATION_QUESTIONS / len(source.examples))
        source, validation = _split(source, share, "Pass `validation`.")

    if has_documents(source.examples):
        source = from_gold_documents(source, settings)
    if not needs_every_offset(settings):
        source = with_repeated_values(source, settings)
    source = with_offsets(source, settings.skip_invalid)
    # With `answer_share`, the positions are mixed further down, once the threshold's questions are held out.
    position = settings.answer_sentence if settings.answer_share is None else "all"
    train = at_position(source, position)

    threshold = None
    if train.has_unanswerable and settings.null_threshold is None:
        share = min(_HELD_OUT_SHARE, THRESHOLD_QUESTIONS / len(train.examples))
        train, threshold = _split(train, share, "Pass `null_threshold`.")
    if settings.answer_share is not None:
        train = mixed(train, settings.answer_sentence, settings.answer_share, settings.max_train)
    train, tuning = hold_back(train, settings.max_train, tuning_size)
    return Inputs(
        evals=[],
        train=train,
        threshold=threshold,
        tuning=tuning,
        validation=validation,
        seen_before=read_seen(settings.model),
    )


def hold_back(pool: Selection, keep: int | None, size: int) -> tuple[Selection, Selection | None]:
    """Draw `keep` questions, and up to `size` on other passages.

    Where `keep` leaves enough over, the first draw is the same as with a `size` of 0, so runs compare.
    """
    kept = pool.sampled(keep)
    if not size:
        return kept, None
    used = {example._passage for example in kept.examples}
    spare = replace(pool, examples=[example for example in pool.examples if example._passage not in used])
    if len(spare.examples) < size:
        share = min(_HELD_OUT_SHARE, size / len(pool.examples))
        kept, spare = _split(pool, share, "Give the plugins' options fixed values.")
    return kept.sampled(keep), spare.sampled(size)


def _split(selection: Selection, share: float, remedy: str) -> tuple[Selection, Selection]:
    """Hold out a share of the passages. Return what is kept, and what is held out."""
    kept, held = hold_out(selection.examples, share)
    if not held:
        raise DebiasQAError(
            f"{selection.source} has only one usable passage, so none can be held out. {remedy}"
        )
    return replace(selection, examples=kept), replace(selection, examples=held)
