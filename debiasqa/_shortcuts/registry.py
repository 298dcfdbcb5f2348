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
    name: str
    shortcut: Shortcut

    @property
    def follows_text(self) -> bool:
        return self.shortcut._follows_text

    @property
    def on_documents(self) -> bool:
        return self.shortcut._on_documents

    def limit(self, measure: Measure, ceiling: float = 100) -> Limit | None:
        return self.shortcut._limit(measure, ceiling)

    def say(self, phrase: str, *values: str, **named: str) -> str:
        """One of the phrases of its `Wording`, filled in."""
        phrase = "last" if (phrase, values) == ("label", (LAST,)) else phrase
        return str(getattr(self.shortcut._wording, phrase)).format(*values, name=self.name, **named)

    def tiers(self, example: Example) -> list[range]:
        """The ranks that each sentence shares with those of equal score. The shortcut's choice has rank 0."""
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
        """One rank for each sentence. Tied ones draw lots, which depend on the texts alone."""
        tiers = self.tiers(example)
        order = list(range(len(tiers)))
        if by_lot:
            random.Random((example.question + example.context).encode(errors="replace")).shuffle(order)
        order.sort(key=lambda sentence: tiers[sentence].start)
        return sorted(range(len(tiers)), key=order.__getitem__)

    def variants(self, example: Example) -> Mapping[str, Example] | str:
        with blaming(self.name, "failed in variants()", "Shortcut"):
            variants = self.shortcut.variants(example)
            if not isinstance(variants, str) and any(_held(e) != _held(example) for e in variants.values()):
                raise ValueError(f"a span of question {clipped(example.id)} did not move with its text")
        return variants


def stored_name(name: str | None) -> str | None:
    """Settings hold None for the default, as they did before there was another shortcut."""
    return None if name == DEFAULT_SHORTCUT else name


def load_shortcut(name: str | None = None) -> LoadedShortcut:
    if name is None or name == DEFAULT_SHORTCUT:  # Without the search for entry points, which takes time.
        return LoadedShortcut(DEFAULT_SHORTCUT, Position())
    points = entry_points(group=_GROUP)
    if not (names_a_file(name) or name in points.names):
        raise DebiasQAError(f"No shortcut named '{name}' is installed. {choices(name, points.names)}")
    fetch: Callable[[], Any] = in_file(name, "shortcut")[0] if names_a_file(name) else points[name].load
    with blaming(name, "cannot be loaded", "Shortcut"):
        shortcut = fetch()()
    if not isinstance(shortcut, Shortcut):
        raise DebiasQAError(f"Shortcut '{name}' must be a subclass of debiasqa.Shortcut.")
    return LoadedShortcut(name, shortcut)


def wording(name: str | None) -> LoadedShortcut:
    """For labelling what a result stored, which must never make debiasqa run a file."""
    if name and (names_a_file(name) or name not in entry_points(group=_GROUP).names):
        return LoadedShortcut(name, Overlap())  # It has the wording of any shortcut.
    return load_shortcut(name)


def list_shortcuts() -> list[dict[str, Any]]:
    """Describe every installed shortcut. One that cannot be loaded has an `error` in place of its details."""
    described: list[dict[str, Any]] = []
    for point in sorted(entry_points(group=_GROUP), key=lambda point: point.name):
        try:
            summary = (type(load_shortcut(point.name).shortcut).__doc__ or "").strip().partition("\n")[0]
            origin = {"package": point.dist.name, "version": point.dist.version} if point.dist else {}
            described.append({"name": point.name, "package": "", "version": "", "summary": summary} | origin)
        except DebiasQAError as error:
            described.append({"name": point.name, "error": str(error)})
    return described


def shortcut_code(name: str) -> str | None:
    """A hash of a shortcut's code. None for a name that is no shortcut's, and for debiasqa's own."""
    if ".py:" in name:
        return in_file(name, "shortcut")[2]
    points = entry_points(group=_GROUP)
    if name not in points.names or points[name].module.startswith("debiasqa."):
        return None
    return package_hash(
        base for base in type(load_shortcut(name).shortcut).__mro__ if base not in Shortcut.__mro__
    )


def ranked(examples: Sequence[Example], name: str | None, *, by_lot: bool = True) -> list[Example]:
    """The examples, with their positions counted in a shortcut's order of the sentences."""
    if (shortcut := load_shortcut(name)).follows_text:
        return list(examples)
    return [replace(example, _ranks=tuple(shortcut.ranks(example, by_lot=by_lot))) for example in examples]


def _held(example: Example) -> list[str]:
    return [example.context[start:end] for start, end in example.spans]
