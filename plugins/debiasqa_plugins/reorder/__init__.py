"""The fixed orders of documents that retrieval frameworks offer."""

from __future__ import annotations

import random
from typing import Literal

from pydantic import Field

from debiasqa import Example, Plugin, PluginOptions, hookimpl


class Reorder(Plugin):
    """Reorder: give every reader its documents in one fixed order, or only the first few."""

    class Options(PluginOptions):
        order: Literal["ends", "reversed", "shuffled", "same"] = "ends"
        """With "ends", the best documents stand at both ends, and the worst in the middle."""
        top: int | None = Field(None, ge=1)
        """Keep only this many of the retriever's best."""

    options: Options
    title = "a fixed order of documents"
    order = -1  # Before plugins that depend on the length of the list.

    @hookimpl
    def orders(self, example: Example) -> list[list[int]]:
        """Cut the list to `top` documents, and put them in the chosen order."""
        kept = list(range(len(example.documents or ())))[: self.options.top]
        match self.options.order:
            case "ends":
                # The ranks 1 2 3 4 5 become 1 3 5 4 2.
                kept = kept[::2] + kept[1::2][::-1]
            case "reversed":
                kept.reverse()
            case "shuffled":
                random.Random(example.question).shuffle(kept)
        return [kept]
