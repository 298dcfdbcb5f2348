"""The shortcut of answering from the same place in every list of documents."""

from __future__ import annotations

import random
from collections.abc import Sequence

from debiasqa._data.example import Example
from debiasqa._shortcuts.base import LAST, Shortcut, Wording

_MOST_PLACES = 10


class Order(Shortcut):
    """Answer from the same place in every list of documents."""

    _follows_text = _on_documents = True
    _wording = Wording(
        order="",
        part="Document {}",
        condition="place",
        label="place {}",
        last="the last place",
        under="with the gold document in",
        heading="Gold document moved to",
        change="moving the gold document",
        changed="Moved",
        method="The same questions are asked with the gold document in each place. Other documents that hold "
        "the answer give way to copies of the distractors.",
        possible="gold document can be moved",
        model_advice="Have the retriever's best documents put where this reader does best. Measure that on "
        "other labelled questions than these:\n`{command}`",
    )

    def scores(self, example: Example) -> list[float]:
        return [-place for place in range(len(example.sentence_starts))]

    def variants(self, example: Example) -> dict[str, Example]:
        keys, last = self._reach(example), len(example.sentence_starts) - 1
        moved = (example.with_gold_at(last if key == LAST else int(key) - 1) for key in keys)
        return {key: variant for key, variant in zip(keys, moved, strict=True) if variant}

    def _reach(self, example: Example) -> tuple[str, ...]:
        count = len(example.sentence_starts)
        return (*map(str, range(1, count + 1)), LAST) if count > 1 and example.with_gold_at(0) else ()

    def _shortfall(self, example: Example) -> str:
        return "no distractor" if example.position else "no gold document"

    def _tested(self, conditions: Sequence[str]) -> list[str]:
        """Evenly spaced places, with the first and the last among them."""
        *places, last = conditions
        count = min(len(places), _MOST_PLACES)
        return [*(places[round(k * (len(places) - 1) / (count - 1))] for k in range(count)), last]

    def _references(self, example: Example) -> dict[str, Example]:
        gold = [d for d in example.documents or () if d._needed or d is example._gold_document]
        return {"gold alone": example.with_documents(gold), "no documents": example.with_documents(())}

    def _alternatives(self, example: Example) -> dict[str, Example]:
        documents = list(example.documents or ())
        shuffled = documents.copy()
        random.Random(example.question).shuffle(shuffled)
        orders = {
            "reversed": documents[::-1],
            "shuffled": shuffled,
            "best at both ends": documents[::2] + documents[1::2][::-1],
            "top three": documents[:3],
        }
        return {name: example.with_documents(order) for name, order in orders.items()}
