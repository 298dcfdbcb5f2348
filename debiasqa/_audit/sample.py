"""Choosing the questions of a model's test, within its limits on work and on calls."""

from __future__ import annotations

import logging
from dataclasses import replace

from debiasqa._audit.by_question import ByQuestion
from debiasqa._audit.probe import all_forms
from debiasqa._audit.skew import LONG_DOCUMENT
from debiasqa._data.example import Example
from debiasqa._data.sampling import sample
from debiasqa._readers.reader import Reader
from debiasqa._shortcuts.placement import NOT_SAMPLED, Placements, place
from debiasqa._shortcuts.registry import LoadedShortcut
from debiasqa._store.seen import read_seen

_FEWEST_ON_DOCUMENTS = 30
"""A sample is cut no further for long passages, as fewer questions can seldom clear a model."""

_log = logging.getLogger("debiasqa")


def unseen_questions(examples: list[Example], model_path: str | None) -> list[Example]:
    """Leave out what a run was trained or calibrated on. It may know those answers by heart, in any place."""
    if model_path is None:
        return examples
    seen = read_seen(model_path)
    if not seen.questions:
        return examples
    return [example for example in examples if not seen.has_question(example)]


def size_for_length(examples: list[Example], size: int) -> int:
    """Lower the size of a sample in step with its passages' length, once they are long documents."""
    characters = sum(len(example.context) for example in examples)
    if characters <= LONG_DOCUMENT * len(examples):
        return size
    lowered = max(_FEWEST_ON_DOCUMENTS, size * LONG_DOCUMENT * len(examples) // characters)
    if lowered < len(examples):
        _log.info("The passages are long, so the sample is cut to %d. `max_eval` sets another size.", lowered)
    return lowered


def place_questions(
    examples: list[Example],
    unseen: list[Example],
    shortcut: LoadedShortcut,
    grouped: ByQuestion | None,
    max_eval: int | None,
    max_calls: int | None,
) -> Placements:
    """Choose the questions of the model's test among the unseen ones, or among all if none is unseen."""
    questions = unseen or examples
    if grouped:
        questions = _fields_by_first_answer(questions, grouped)
    placements = place(questions, max_eval, shortcut.name, max_calls)
    if 0 < len(unseen) < len(examples):
        seen = {"trained or calibrated on": len(examples) - len(unseen)}
        placements = replace(placements, left_out=seen | placements.left_out)
    return placements


def within_budget(placements: Placements, reader: Reader, max_calls: int | None) -> Placements:
    """Ask fewer questions, if a plugin that reads each several times would take more than `max_calls`."""
    while max_calls and len(placements.originals) > 1 and (calls := _calls(placements, reader)) > max_calls:
        originals = placements.originals
        drawn = {example.id for example in sample(originals, max(1, len(originals) * max_calls // calls))}
        kept = [number for number, example in enumerate(originals) if example.id in drawn]
        placements = placements.only(kept, NOT_SAMPLED)
    return placements


def _calls(placements: Placements, reader: Reader) -> int:
    """Count the distinct readings that the test takes."""
    readings = [reading for form in all_forms(placements) for reading in reader.readings(form)]
    return len({(one.question, one.context) for one in (*readings, *placements.originals)})


def _fields_by_first_answer(examples: list[Example], grouped: ByQuestion) -> list[Example]:
    """Keep only the first span of each question that repeats, so that it is moved by that one.

    The test leaves out a question with gold answers in several sentences. A receipt often has its total
    twice, so whole fields would go untested.
    """
    repeats = {one.id for group in grouped.groups if group.grouped_by == "text" for one in group.examples}
    return [replace(one, spans=one.spans[:1]) if one.id in repeats else one for one in examples]
