"""The shortcut of answering from the same place in every list of documents."""

from __future__ import annotations

import random
from collections.abc import Sequence

from debiasqa._data.example import Example
from debiasqa._shortcuts.base import LAST, Shortcut, Wording

_MOST_PLACES = 10


class Order(Shortcut):
    """Answer from the same place in every list of documents."""

    _follows_text = True
    _on_documents = True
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
    )

    def scores(self, example: Example) -> list[float]:
        """Rank the documents in the order of the list."""
        return [-place for place in range(len(example.sentence_starts))]

    def variants(self, example: Example) -> dict[str, Example]:
        """Move the gold document to each place of the list."""
        last_place = len(example.sentence_starts) - 1
        variants = {}
        for condition in self._reach(example):
            moved = example.with_gold_at(last_place if condition == LAST else int(condition) - 1)
            if moved is not None:
                variants[condition] = moved
        return variants

    def _reach(self, example: Example) -> tuple[str, ...]:
        count = len(example.sentence_starts)
        if count < 2 or example.with_gold_at(0) is None:
            return ()
        places = [str(place) for place in range(1, count + 1)]
        return (*places, LAST)

    def _shortfall(self, example: Example) -> str:
        return "no distractor" if example.position else "no gold document"

    def _tested(self, conditions: Sequence[str]) -> list[str]:
        """Choose evenly spaced places, with the first and the last among them."""
        *places, last = conditions
        count = min(len(places), _MOST_PLACES)
        chosen = [places[round(step * (len(places) - 1) / (count - 1))] for step in range(count)]
        return [*chosen, last]

    def _references(self, example: Example) -> dict[str, Example]:
        main = example._gold_document
        gold = [document for document in example.documents or () if document._needed or document is main]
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
