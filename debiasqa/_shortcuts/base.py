"""What the author of a shortcut subclasses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from debiasqa._data.example import Example
from debiasqa._shortcuts.harm import Limit, Measure

LAST = "last"
"""The condition with the answer at the very end, however long the passage or the list is."""


class Wording(NamedTuple):
    """How tables, verdicts and reports speak of a shortcut. In any of these, {name} stands for its name."""

    order: str = ", with sentences ranked by {name}"
    """The end of a title, which says how sentences are ordered."""
    unit: str = "rank"
    """What a row of scores by position counts."""
    part: str = "Sentence {}, when ranked by {name},"
    """One part of a passage, as the subject of a sentence."""
    condition: str = "condition"
    """The noun for a condition of the test."""
    label: str = "{}"
    """The label of one condition."""
    last: str = LAST
    """The label of the condition `LAST`."""
    under: str = "with"
    """The words before a condition's label in a sentence."""
    heading: str = "Passage"
    """The heading of the column or the axis that lists the conditions."""
    change: str = "changing the passage"
    """What the test does, as in "What ... does to the model"."""
    changed: str = "Changed"
    """The plot's label for the changed passages."""
    method: str = "The same questions are asked under each condition, and keep their answers."
    """The report's description of the test."""
    possible: str = "passage can be changed"
    """What the test needs, as in the error "No ..."."""


class Shortcut(ABC):
    """A way to pick the answer's sentence without understanding the question.

    Write a subclass, and name it in the entry-point group `debiasqa.shortcuts`.

    Example:
        ```python
        from dataclasses import replace

        from debiasqa import Shortcut


        class Digits(Shortcut):
            def scores(self, example):
                return [sum(map(str.isdigit, sentence)) for sentence in example.sentences]

            def variants(self, example):
                starts = (*example.sentence_starts, len(example.context) + 1)
                longer = replace(example, context=example.context + " See 4711.", sentence_starts=starts)
                return {"as written": example, "number added": longer}
        ```
    """

    _wording: ClassVar[Wording] = Wording()
    _follows_text: ClassVar[bool] = False
    """Whether it ranks sentences as they stand. It then ranks words too, and its variants only reorder."""
    _on_documents: ClassVar[bool] = False
    """Whether its test is for questions with documents, and not for those with one passage."""

    @abstractmethod
    def scores(self, example: Example) -> Sequence[float]:
        """Say how strongly the shortcut points to each sentence. Priors, slices and subsets follow from this.

        Args:
            example: The question and its passage.

        Returns:
            One score for each of `example.sentences`. The shortcut picks the sentence with the highest.

        Example:
            ```python
            def scores(self, example):
                return [len(sentence) for sentence in example.sentences]
            ```
        """

    @abstractmethod
    def variants(self, example: Example) -> Mapping[str, Example] | str:
        """Build the causal test: the same question under two or more named conditions.

        The conditions must differ in what the shortcut picks, and not in the answer.

        Args:
            example: The question and its passage. It has at least one span.

        Returns:
            The changed examples by the name of their condition. If this question cannot be changed, a
                string that says why.

        Example:
            ```python
            def variants(self, example):
                if len(example.sentences) < 2:
                    return "passage of one sentence"
                rotated = debiasqa.random_rotation(example, random.Random(example.id))
                return {"as written": example, "rotated": rotated}
            ```
        """

    def _limit(self, measure: Measure, ceiling: float = 100) -> Limit | None:
        """Return the value from which a measure counts as a bias, or None if the measure does not apply.

        `ceiling` is the highest value that the measure can reach on the data at hand.
        """
        return {"skew_by_sentence": Limit(30), "gap": Limit(10)}.get(measure)

    def _shortfall(self, example: Example) -> str:
        """Say why a question that reaches too few conditions is left out."""
        return "cannot take two conditions"

    def _reach(self, example: Example) -> tuple[str, ...] | None:
        """Return the names of a question's conditions, if those are known without making its variants."""
        return None

    def _tested(self, conditions: Sequence[str]) -> Sequence[str]:
        """Choose the conditions that are worth asking, of those that enough questions can take."""
        return conditions

    def _references(self, example: Example) -> Mapping[str, Example]:
        """Return easier and harder forms of the question, between which its variants should score."""
        return {}

    def _alternatives(self, example: Example) -> Mapping[str, Example]:
        """Return the question under changes that a user could make without knowing the answer."""
        return {}
