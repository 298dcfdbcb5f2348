"""Passage rotation."""

from __future__ import annotations

import random
from collections.abc import Sequence

from pydantic import Field

from debiasqa import DebiasQAError, Example, Plugin, PluginOptions, hookimpl, random_rotation


class Rotate(Plugin):
    """Rotate: each epoch, start every training passage at a random sentence and wrap round."""

    class Options(PluginOptions):
        share: float = Field(0.75, ge=0, le=1)
        """The chance that a question's passage is rotated. The others stay as written."""

    options: Options
    title = "passage rotation"

    @hookimpl
    def examples(self, examples: Sequence[Example], rng: random.Random) -> list[Example]:
        """Rotate a random share of the passages."""
        if all(len(example.sentence_starts) == 1 for example in examples):
            raise DebiasQAError(
                "Plugin 'rotate' would do nothing: no training passage has a second sentence. "
                "If each line is an entry, as in a form, pass --split lines. Otherwise check --language, "
                "or give each row its sentence_starts."
            )
        changed = []
        for example in examples:
            if rng.random() < self.options.share:
                example = random_rotation(example, rng)
            changed.append(example)
        return changed
