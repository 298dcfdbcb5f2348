"""Making a source's questions fit for training, and keeping those at the wanted position."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import replace

from debiasqa._data.example import POSITIONS
from debiasqa._data.occurrences import REPEATED, occurrences, target_first
from debiasqa._data.sampling import mix
from debiasqa._runner.selection import Selection
from debiasqa._shortcuts.registry import ranked
from debiasqa._store.settings import RunSettings
from debiasqa._util.errors import DebiasQAError, some

_log = logging.getLogger("debiasqa")


def from_gold_documents(source: Selection, settings: RunSettings) -> Selection:
    """Turn questions with documents into questions with one passage, which is what training takes."""
    examples = source.on_passages(settings)
    cause = "no gold document holds the answer"
    if not any(example.answers for example in examples):
        raise DebiasQAError(f"Cannot train on {source.source}: for every question, {cause} word for word.")
    kept = {example.id for example in examples}
    left_out = [example.id for example in source.examples if example.id not in kept]
    _log.log(
        logging.WARNING if left_out else logging.INFO,
        "Each question trains on its first document that holds the answer. %s of %s questions have none, "
        "and are left out%s.",
        f"{len(left_out):,}",
        f"{len(source.examples):,}",
        f": {some(left_out)}" if left_out else "",
    )
    skipped = source.skipped | dict.fromkeys(left_out, cause)
    return replace(source, examples=ranked(examples, settings.shortcut), skipped=skipped)


def with_repeated_values(train: Selection, settings: RunSettings) -> Selection:
    """Place the answers that occur several times and have no offset, where their question is a field's.

    Such a question is asked of several passages. Any other asks about one statement, which no rule can find.
    """
    asked = {(example.question, example.context) for example in train.examples}
    passages = Counter(question for question, _ in asked)
    examples, placed = [], 0
    for example in train.examples:
        spans = []
        if example.answers and not example.spans and passages[example.question] > 1:
            spans = occurrences(example.answers[0], example.context)
        if spans:
            example = replace(example, spans=target_first(spans, example.context, example.question))
            placed += 1
        examples.append(example)
    if not placed:
        return train
    _log.warning("%s: for %s questions with no offset, the %s.", train.name, f"{placed:,}", REPEATED)
    repairs = train.repairs | {REPEATED: placed}
    return replace(train, examples=ranked(examples, settings.shortcut), repairs=repairs)


def with_offsets(train: Selection, skip: bool) -> Selection:
    """Refuse the questions whose answer has no known place in the passage, or with `skip` leave them out."""
    unplaced = [example.id for example in train.examples if example.answers and not example.spans]
    if not unplaced:
        return train
    cause = "the answer occurs more than once and has no offset"
    listed = f"{len(unplaced):,} questions of {train.source} ({some(unplaced)})"
    if not skip:
        raise DebiasQAError(
            f"Cannot train on {listed}: {cause}. Add answer_start, or pass `skip_invalid=True`."
        )
    _log.warning("Not training on %s: %s.", listed, cause)
    placed = [example for example in train.examples if example.spans or not example.answers]
    return replace(train, examples=placed, skipped=train.skipped | dict.fromkeys(unplaced, cause))


def at_position(train: Selection, position: str) -> Selection:
    """Filter by answer position. Unanswerable questions have none, and stay."""
    wanted = POSITIONS if position == "all" else (position,)
    counts = Counter(example.training_position for example in train.examples)
    if not any(counts[k] for k in wanted):
        where = "an answer" if position == "all" else f"its answer in sentence {position}"
        raise DebiasQAError(
            f"The training subset is empty: no question of {train.source} has {where}. By sentence, it has "
            f"{', '.join(f'{k}: {counts[k]:,}' for k in POSITIONS)}. "
            "Choose another `answer_sentence` or `train`."
        )
    kept = [e for e in train.examples if e.training_position in wanted or e.training_position is None]
    return replace(train, examples=kept)


def mixed(train: Selection, position: str, share: float, size: int | None) -> Selection:
    """Draw a sample that has this `share` of its answers at `position`."""
    examples = mix(train.examples, position, share, size)
    if not any(example.answers for example in examples):
        inside = sum(example.training_position == position for example in train.examples)
        answered = sum(bool(example.answers) for example in train.examples)
        raise DebiasQAError(
            f"No sample of {train.source} has {share:.0%} of its answers in sentence {position}: {inside:,} "
            f"of its {answered:,} answers lie there. Choose another `answer_share` or `train`."
        )
    return replace(train, examples=examples)
