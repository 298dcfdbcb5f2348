"""Finding the evaluation sets that two runs share, and reading their questions."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from debiasqa._compare.sides import Side
from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._data.fields import Fields
from debiasqa._data.memory import Data
from debiasqa._data.sentences import Split
from debiasqa._store.stored import StoredSet, answered
from debiasqa._util.errors import DebiasQAError, some

_log = logging.getLogger("debiasqa")

Pair = tuple[Side, Side]


@dataclass(frozen=True)
class QuestionSource:
    """What the user said of where the questions are, and of how to read them."""

    data: Data | None
    language: str | None
    split: Split | None
    fields: Fields | None
    columns: Mapping[str, str] | None
    encoding: str | None

    def read_examples(self, a: Side, b: Side) -> list[Example]:
        """Read the questions that both sides answer, from `data` or else from where a result says."""
        settings = {
            "language": self.language,
            "split": self.split,
            "fields": self.fields,
            "columns": self.columns,
            "encoding": self.encoding,
        }
        given: dict[str, Any] = {name: value for name, value in settings.items() if value}

        stored = a.stored or b.stored
        if stored:
            try:
                return stored.examples(stored.read_data(self.data, **given))
            except DebiasQAError as error:
                if self.data is not None:
                    raise
                raise DebiasQAError(f"{error}\nPass the questions as `data`.") from error

        if self.data is None:
            raise DebiasQAError("Prediction files hold no gold answers. Pass their questions as `data`.")
        corpus = load(self.data, on_invalid="skip", **given)
        examples = answered(corpus, a.ids)
        if len(examples) < len(corpus.examples):
            _log.warning(
                "Both answer only %d of the %d questions of %s. The others are left out.",
                len(examples),
                len(corpus.examples),
                corpus.name,
            )
        return examples


def pair_sets(a_sides: Sequence[Side], b_sides: Sequence[Side], source: QuestionSource) -> list[Pair]:
    """Pair the sets that both runs answer. If there is none, say how the likeliest two differ."""
    if not (a_sides and b_sides):
        raise DebiasQAError("One of the two was scored on no questions. Run `debiasqa evaluate` on it first.")
    candidates = [(a, _with_ids_of(a, b)) for a, b in product(a_sides, b_sides)]
    by_name = {a.set_name or b.set_name: (a, b) for a, b in candidates if not _difference(a, b)}
    if not by_name:
        raise _no_shared_set(candidates)

    pairs = list(by_name.values())
    if len(pairs) == 1 or all(side.stored for side in pairs[0]):
        return pairs

    # A predictions file fits every set that has its ids, and answers only one of them.
    if source.data is not None:
        for a, b in pairs:
            try:
                source.read_examples(a, b)
            except DebiasQAError:
                continue
            return [(a, b)]
    names = " and ".join(f"'{name}'" for name in by_name)
    raise DebiasQAError(
        f"The sets {names} have the same ids, so the predictions could be for either. "
        "Choose one, by passing its questions as `data`."
    )


def _no_shared_set(candidates: Sequence[Pair]) -> DebiasQAError:
    """Word the error for the two sets that share the most questions."""
    a, b = max(candidates, key=lambda pair: len(set(pair[0].ids) & set(pair[1].ids)))
    if any(side.stored and side.stored.data.seen_left_out for side in (a, b)):
        remedy = "Questions that a model was trained on are not scored. Use a set that neither has seen."
    elif a.stored and b.stored and a.stored.result.config["split"] != b.stored.result.config["split"]:
        remedy = "Their sentences were split by different rules. Evaluate both with the same `split`."
    else:
        remedy = "Evaluate both with the same `eval`, `max_eval` and `language`."
    return DebiasQAError(f"{a.name} and {b.name} answer different questions: {_difference(a, b)}. {remedy}")


def _difference(a: Side, b: Side) -> str | None:
    """Say how the questions of two sides differ, or return None if they are the same."""
    remarks = []
    for side, other in ((a, b), (b, a)):
        other_ids = set(other.ids)
        own_ids = [id_ for id_ in side.ids if id_ not in other_ids]
        if own_ids:
            remarks.append(f"only {side.name} has {len(own_ids):,} of them ({some(own_ids)})")
    if remarks:
        return ", and ".join(remarks)
    if a.stored and b.stored and not _is_same_set(a.stored, b.stored):
        return "the ids agree, but the questions, passages, gold answers or their order differ"
    return None


def _is_same_set(a: StoredSet, b: StoredSet) -> bool:
    """Tell whether two sets have the same questions in the same order, perhaps from different copies."""
    if a.data.sha256 == b.data.sha256:
        return True
    return _is_same_text(a, b) and (a.spans.ids, a.spans.text_ids) == (b.spans.ids, b.spans.text_ids)


def _is_same_text(a: StoredSet, b: StoredSet) -> bool:
    """Tell whether two cells were scored on the same questions, whatever their ids and their order."""
    if not a.spans.text_ids or set(a.spans.text_ids) != set(b.spans.text_ids):
        return False
    return a.data.text_sha256 == b.data.text_sha256


def _with_ids_of(a: Side, b: Side) -> Side:
    """Give a cell the ids and the order of another that read a different copy of its data."""
    if not (a.stored and b.stored and _is_same_text(a.stored, b.stored)):
        return b
    wanted, own = a.stored.spans, b.stored.spans
    if b.texts is not None or own.generated:  # These are kept under the cell's own ids.
        return b
    numbers = {text_id: number for number, text_id in enumerate(own.text_ids)}
    order = [numbers[text_id] for text_id in wanted.text_ids]
    answers: dict[str, Any] = {
        column: [getattr(own, column)[number] for number in order] for column in ("starts", "ends", "f1")
    }
    failed = [id_ for id_, number in zip(wanted.ids, order, strict=True) if own.ids[number] in own.failed]
    spans = wanted.model_copy(update={**answers, "failed": failed, "generated": False})
    return replace(b, ids=spans.ids, stored=replace(b.stored, spans=spans))
