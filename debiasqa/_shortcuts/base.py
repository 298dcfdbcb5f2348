"""What the author of a shortcut subclasses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from debiasqa._data.example import Example
from debiasqa._shortcuts.harm import Limit, Measure

LAST = "last"
"""The condition with the answer at the very end, however long the passage or the list is."""

_TRAIN_AGAINST = "Train with `--set PLUGIN.shortcut={name}`. `debiasqa plugins list` shows which take it."


class Wording(NamedTuple):
    """How tables, verdicts and reports speak of a shortcut. In any of these, {name} stands for its name."""

    order: str = ", with sentences ranked by {name}"
    """Follows a title."""
    unit: str = "rank"
    """What a row of scores by position counts."""
    part: str = "Sentence {}, when ranked by {name},"
    condition: str = "condition"
    label: str = "{}"
    """Of one condition."""
    last: str = LAST
    """The label of that condition."""
    under: str = "with"
    """Comes before that label in a sentence."""
    heading: str = "Passage"
    """Of the column or the axis that lists the conditions."""
    change: str = "changing the passage"
    changed: str = "Changed"
    method: str = "The same questions are asked under each condition, and keep their answers."
    possible: str = "passage can be changed"
    data_advice: str = "A model trained on it is likely to learn that. " + _TRAIN_AGAINST
    model_advice: str = _TRAIN_AGAINST


class Shortcut(ABC):
    """A way to pick the answer's sentence without understanding the question.

    Name a subclass in the entry-point group `debiasqa.shortcuts`.
    """

    _wording: ClassVar[Wording] = Wording()
    _follows_text: ClassVar[bool] = False
    """Whether it ranks sentences as they stand. It then ranks words too, and its variants only reorder."""
    _on_documents: ClassVar[bool] = False
    """Whether its test is for questions with documents, and not for those with one passage."""

    @abstractmethod
    def scores(self, example: Example) -> Sequence[float]:
        """How strongly the shortcut points to each sentence. Priors, slices and subsets follow from this."""

    @abstractmethod
    def variants(self, example: Example) -> Mapping[str, Example] | str:
        """The causal test: the question under two named conditions or more, or why it cannot be changed.

        The conditions differ in what the shortcut picks, and not in the answer. The example has a span.
        """

    def _limit(self, measure: Measure, ceiling: float = 100) -> Limit | None:
        """None if the measure says nothing of this shortcut. On the data at hand it cannot pass `ceiling`."""
        return {"skew_by_sentence": Limit(30), "gap": Limit(10)}.get(measure)

    def _shortfall(self, example: Example) -> str:
        return "cannot take two conditions"

    def _reach(self, example: Example) -> tuple[str, ...] | None:
        """The keys of its variants, where those are known without making them."""
        return None

    def _tested(self, conditions: Sequence[str]) -> Sequence[str]:
        """Those worth their calls, of the conditions that enough questions can take."""
        return conditions

    def _references(self, example: Example) -> Mapping[str, Example]:
        """Easier and harder forms of the question, between which its variants should lie."""
        return {}

    def _alternatives(self, example: Example) -> Mapping[str, Example]:
        """Changes that a user could make without knowing the answer."""
        return {}
