"""From windows to the scores of their spans, whether a torch model or an export gives the logits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from debiasqa._util.errors import DebiasQAError, clipped
from debiasqa._windows.batching import Array, Batch, can_bound
from debiasqa._windows.decoding import Spans, span_scores
from debiasqa._windows.logits import Reading, read
from debiasqa._windows.views import mean_logits
from debiasqa._windows.windows import Windower, Windows

if TYPE_CHECKING:
    from debiasqa._plugins.stack import PluginStack

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    """It keeps nothing of a call, so threads can share it. No `stacks` at all stands for no plugin."""

    windower: Windower
    max_positions: int
    architecture: str
    revision: str | None
    precision: str
    device: str = "cpu"
    batch_limit: int | None = None
    threads: int = 0
    """How many batches are under way at once, beside the caller's own work."""
    rereads: bool = True
    """Whether plugins' views are read."""

    @abstractmethod
    def logits(self, stacks: Sequence[PluginStack], batch: Batch[Array]) -> Array:
        """[stacks, windows, 2, tokens]"""

    @abstractmethod
    def views(self, stack: PluginStack | None, batch: Batch[Array]) -> Array | None:
        """[views, windows, tokens]: the orders in which a plugin has the tokens read, if one does."""

    def shared_fields(self) -> dict[str, Any]:
        """What another kind of network needs to read windows as this one does."""
        return {field.name: getattr(self, field.name) for field in fields(Network)}

    @property
    def process(self) -> tuple[int, int]:
        """This process's rank, and how many share the work."""
        return 0, 1

    def gather(self, value: T) -> list[T]:
        """Every process's value."""
        return [value]

    def read(
        self,
        windows: Windows,
        stacks: Sequence[PluginStack],
        label: str | None = None,
        share: slice = slice(None),
    ) -> Iterator[Reading]:
        """Each example's logits, which are -inf wherever neither an answer nor "no answer" can be."""
        model = partial(self._checked_logits, stacks)
        return read(
            windows,
            model,
            device=self.device,
            batch_limit=self.batch_limit,
            share=share,
            label=label,
            threads=self.threads,
        )

    def spans(self, windows: Windows, reading: Reading, stacks: Sequence[PluginStack]) -> list[Spans]:
        """For each stack."""
        spans = span_scores(windows, reading, self.windower.shape.max_answer)
        each = [spans.of(number) for number in range(len(spans.null))]
        for number, stack_spans in enumerate(each):
            if stack_spans.null == -np.inf and not (stack_spans.scores > -np.inf).any():
                fault = f"Every answer to question {clipped(stack_spans.example.id)} has the logit -inf"
                raise _not_finite(fault, stacks[number : number + 1])
        return each

    def _checked_logits(self, stacks: Sequence[PluginStack], batch: Batch[Array]) -> Array:
        logits = self.logits_over_views(stacks, batch) if self.rereads else self.logits(stacks, batch)
        logits = np.where(can_bound(batch)[:, None] | (np.arange(logits.shape[-1]) == 0), logits, -np.inf)
        if not all(finite := [(of_stack < np.inf).all() for of_stack in logits]):
            raise _not_finite(
                "The logits are not finite", [s for s, ok in zip(stacks, finite, strict=False) if not ok]
            )
        return logits

    def logits_over_views(self, stacks: Sequence[PluginStack], batch: Batch[Array]) -> Array:
        """Return each stack's logits, as their mean over any views that its plugins ask for."""
        orders = [self.views(stack, batch) for stack in stacks] or [self.views(None, batch)]
        if all(order is None for order in orders):
            return self.logits(stacks, batch)
        return mean_logits(
            lambda numbers, view: self.logits([stacks[n] for n in numbers if stacks], view), batch, orders
        )


def _not_finite(fault: str, stacks: Sequence[PluginStack]) -> DebiasQAError:
    if suspects := min((stack.inference for stack in stacks), key=len, default=[]):
        listed = " and ".join(f"'{member.name}'" for member in suspects)
        return DebiasQAError(f"{fault}. Check plugin {listed} and its options, or try `precision='fp32'`.")
    return DebiasQAError(
        f"{fault}. The model itself is at fault: train it with a lower `lr`, or try `precision='fp32'`."
    )
