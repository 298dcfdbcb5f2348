"""Finding a shortcut by its name, and calling it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import entry_points

from debiasqa._blame import blaming
from debiasqa._data.example import Example
from debiasqa._errors import DebiasQAError, choices, clipped
from debiasqa._shortcuts.base import Shortcut
from debiasqa._shortcuts.harm import Limit, Measure
from debiasqa._shortcuts.position import Position

DEFAULT_SHORTCUT = "position"


@dataclass(frozen=True)
class LoadedShortcut:
    name: str
    shortcut: Shortcut

    @property
    def follows_text(self) -> bool:
        return self.shortcut._follows_text

    def limit(self, measure: Measure, ceiling: float = 100) -> Limit | None:
        return self.shortcut._limit(measure, ceiling)

    def say(self, phrase: str, *values: str, **named: str) -> str:
        """One of the phrases of its `Wording`, filled in."""
        return str(getattr(self.shortcut._wording, phrase)).format(*values, name=self.name, **named)

    def ranks(self, example: Example) -> list[int]:
        """Each sentence's rank, from 0 for the shortcut's choice. Of equal scores, the earlier leads."""
        with blaming(self.name, "failed in scores()", "Shortcut"):
            scores = [float(score) for score in self.shortcut.scores(example)]
        if len(scores) != len(example.sentence_starts):
            raise DebiasQAError(
                f"Shortcut '{self.name}' gave {len(scores)} scores for the {len(example.sentence_starts)} "
                f"sentences of question {clipped(example.id)}."
            )
        order = sorted(range(len(scores)), key=lambda sentence: -scores[sentence])
        return sorted(range(len(scores)), key=order.__getitem__)

    def variants(self, example: Example) -> Mapping[str, Example] | str:
        with blaming(self.name, "failed in variants()", "Shortcut"):
            found = self.shortcut.variants(example)
            if not isinstance(found, str) and any(_held(e) != _held(example) for e in found.values()):
                raise ValueError(f"a span of question {clipped(example.id)} did not move with its text")
        return found


def stored_name(name: str | None) -> str | None:
    """Settings hold None for the default, as they did before there was another shortcut."""
    return None if name == DEFAULT_SHORTCUT else name


def load_shortcut(name: str | None = None) -> LoadedShortcut:
    if name is None or name == DEFAULT_SHORTCUT:  # Without the search for entry points, which takes time.
        return LoadedShortcut(DEFAULT_SHORTCUT, Position())
    points = entry_points(group="debiasqa.shortcuts")
    if name not in points.names:
        raise DebiasQAError(f"No shortcut named '{name}' is installed. {choices(name, points.names)}")
    with blaming(name, "cannot be loaded", "Shortcut"):
        shortcut = points[name].load()()
    if not isinstance(shortcut, Shortcut):
        raise DebiasQAError(f"Shortcut '{name}' must be a subclass of debiasqa.Shortcut.")
    return LoadedShortcut(name, shortcut)


def ranked(examples: Sequence[Example], name: str | None) -> list[Example]:
    """The examples, with their positions counted in a shortcut's order of the sentences."""
    if (shortcut := load_shortcut(name)).follows_text:
        return list(examples)
    return [replace(example, _ranks=tuple(shortcut.ranks(example))) for example in examples]


def _held(example: Example) -> list[str]:
    return [example.context[start:end] for start, end in example.spans]
