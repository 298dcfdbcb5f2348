"""What the author of a shortcut subclasses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from debiasqa._data.example import Example


class Shortcut(ABC):
    """A way to pick the answer's sentence without understanding the question.

    Name a subclass in the entry-point group `debiasqa.shortcuts`.
    """

    @abstractmethod
    def scores(self, example: Example) -> Sequence[float]:
        """How strongly the shortcut points to each sentence. Priors, slices and subsets follow from this."""

    @abstractmethod
    def variants(self, example: Example) -> Mapping[str, Example] | str:
        """The causal test: the question under two named conditions or more, or why it cannot be changed.

        The conditions differ in what the shortcut picks, and not in the answer. The example has a span.
        """

    def _shortfall(self, example: Example, conditions: int) -> str:
        return "cannot take every condition"
