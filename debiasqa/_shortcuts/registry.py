"""Finding a shortcut by its name, and calling it."""

from __future__ import annotations

import math
import random
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from typing import Any

from debiasqa._data.example import Example
from debiasqa._shortcuts.base import LAST, Shortcut
from debiasqa._shortcuts.harm import Limit, Measure
from debiasqa._shortcuts.overlap import Overlap
from debiasqa._shortcuts.position import Position
from debiasqa._util.errors import DebiasQAError, choices, clipped
from debiasqa._util.files import package_hash
from debiasqa._util.plugin_errors import blaming
from debiasqa._util.source_file import in_file, names_a_file

DEFAULT_SHORTCUT = "position"
DEFAULT_FOR_DOCUMENTS = "order"

_GROUP = "debiasqa.shortcuts"


@dataclass(frozen=True)
class LoadedShortcut:
    """A shortcut with its name. Calls go through it, so that a fault is blamed on the shortcut."""

    name: str
    shortcut: Shortcut

    @property
    def follows_text(self) -> bool:
        """Tell whether the shortcut ranks sentences in the order of the text."""
        return self.shortcut._follows_text

    @property
    def on_documents(self) -> bool:
        """Tell whether the shortcut's test is for lists of documents."""
        return self.shortcut._on_documents

    @property
    def is_position(self) -> bool:
        """Tell whether the shortcut is the answer's position in a passage, which its test rotates."""
        return isinstance(self.shortcut, Position)

    def limit(self, measure: Measure, ceiling: float = 100) -> Limit | None:
        """Return the value from which a measure counts as a bias, if the shortcut has one."""
        return self.shortcut._limit(measure, ceiling)

    def say(self, phrase: str, *values: str) -> str:
        """Fill in one of the phrases of the shortcut's `Wording`."""
        if phrase == "label" and values == (LAST,):
            phrase = "last"
        template: str = getattr(self.shortcut._wording, phrase)
        return template.format(*values, name=self.name)

    def tiers(self, example: Example) -> list[range]:
        """Return each sentence's range of ranks, which it shares with sentences of equal score.

        The shortcut's choice has rank 0.
        """
        with blaming(self.name, "failed in scores()", "Shortcut"):
            scores = [-float(score) for score in self.shortcut.scores(example)]
            if any(map(math.isnan, scores)):
                raise ValueError(f"a score for question {clipped(example.id)} is NaN")
        if len(scores) != len(example.sentence_starts):
            raise DebiasQAError(
                f"Shortcut '{self.name}' gave {len(scores)} scores for the {len(example.sentence_starts)} "
                f"sentences of question {clipped(example.id)}."
            )
        ordered = sorted(scores)
        return [range(bisect_left(ordered, score), bisect_right(ordered, score)) for score in scores]

    def ranks(self, example: Example, *, by_lot: bool = True) -> list[int]:
        """Return one rank for each sentence.

        With `by_lot`, tied sentences draw lots, which depend on the texts alone. Otherwise the earlier wins.
        """
        tiers = self.tiers(example)
        order = list(range(len(tiers)))
        if by_lot:
            random.Random((example.question + example.context).encode(errors="replace")).shuffle(order)
        order.sort(key=lambda sentence: tiers[sentence].start)
        rank_of = {sentence: rank for rank, sentence in enumerate(order)}
        return [rank_of[sentence] for sentence in range(len(tiers))]

    def variants(self, example: Example) -> Mapping[str, Example] | str:
        """Return the shortcut's variants of a question, and check that each keeps its answers."""
        with blaming(self.name, "failed in variants()", "Shortcut"):
            variants = self.shortcut.variants(example)
            if isinstance(variants, str):
                return variants
            if any(_span_texts(variant) != _span_texts(example) for variant in variants.values()):
                raise ValueError(f"a span of question {clipped(example.id)} did not move with its text")
        return variants


def stored_name(name: str | None) -> str | None:
    """Return a shortcut's name as settings hold it, which is None for the default."""
    return None if name == DEFAULT_SHORTCUT else name


def load_shortcut(name: str | None = None) -> LoadedShortcut:
    """Load a shortcut by its installed name, or from a file as FILE.py:CLASS. None means position."""
    if name is None or name == DEFAULT_SHORTCUT:  # Without the search for entry points, which takes time.
        return LoadedShortcut(DEFAULT_SHORTCUT, Position())
    points = entry_points(group=_GROUP)
    load_class: Callable[[], Any]
    if names_a_file(name):
        load_class = in_file(name, "shortcut")[0]
    elif name in points.names:
        load_class = points[name].load
    else:
        raise DebiasQAError(f"No shortcut named '{name}' is installed. {choices(name, points.names)}")
    with blaming(name, "cannot be loaded", "Shortcut"):
        shortcut_class: Any = load_class()
        shortcut = shortcut_class()
    if not isinstance(shortcut, Shortcut):
        raise DebiasQAError(f"Shortcut '{name}' must be a subclass of debiasqa.Shortcut.")
    return LoadedShortcut(name, shortcut)


def wording(name: str | None) -> LoadedShortcut:
    """Return a shortcut whose wording can label a stored result. A name in a result never runs a file."""
    if name and (names_a_file(name) or name not in entry_points(group=_GROUP).names):
        return LoadedShortcut(name, Overlap())  # Overlap has the default wording.
    return load_shortcut(name)


def list_shortcuts() -> list[dict[str, Any]]:
    """Describe every installed shortcut.

    Returns:
        One dict for each shortcut, sorted by name, with its `name`, `package`, `version` and `summary`. One
            that cannot be loaded has only its `name` and an `error`.

    Example:
        ```python
        import debiasqa

        for shortcut in debiasqa.list_shortcuts():
            print(shortcut["name"], shortcut.get("summary"))
        ```
    """
    described: list[dict[str, Any]] = []
    for point in sorted(entry_points(group=_GROUP), key=lambda point: point.name):
        try:
            shortcut = load_shortcut(point.name).shortcut
        except DebiasQAError as error:
            described.append({"name": point.name, "error": str(error)})
            continue
        docstring = type(shortcut).__doc__ or ""
        described.append(
            {
                "name": point.name,
                "package": point.dist.name if point.dist else "",
                "version": point.dist.version if point.dist else "",
                "summary": docstring.strip().partition("\n")[0],
            }
        )
    return described


def shortcut_code(name: str) -> str | None:
    """Return a hash of a shortcut's code. Return None for an unknown name, and for debiasqa's own."""
    if ".py:" in name:
        return in_file(name, "shortcut")[2]
    points = entry_points(group=_GROUP)
    if name not in points.names or points[name].module.startswith("debiasqa."):
        return None
    shortcut_class = type(load_shortcut(name).shortcut)
    return package_hash(base for base in shortcut_class.__mro__ if base not in Shortcut.__mro__)


def ranked(examples: Sequence[Example], name: str | None, *, by_lot: bool = True) -> list[Example]:
    """Return the examples, with their positions counted in a shortcut's order of the sentences."""
    shortcut = load_shortcut(name)
    if shortcut.follows_text:
        return list(examples)
    return [replace(example, _ranks=tuple(shortcut.ranks(example, by_lot=by_lot))) for example in examples]


def _span_texts(example: Example) -> list[str]:
    return [example.context[start:end] for start, end in example.spans]
