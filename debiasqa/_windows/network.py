"""From windows to the scores of their spans, whether a torch model or an export gives the logits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from debiasqa._util.errors import DebiasQAError, clipped
from debiasqa._windows.batching import Array, Batch, can_bound
from debiasqa._windows.decoding import Spans, span_scores
from debiasqa._windows.logits import Reading, read
from debiasqa._windows.views import mean_logits
from debiasqa._windows.windows import Windower, Windows


class _Named(Protocol):
    @property
    def name(self) -> str: ...


class Plugins(Protocol):
    """All that this package needs to know of a stack of plugins: whom to name if the logits are broken."""

    @property
    def inference(self) -> Sequence[_Named]:
        """Return the plugins that act in prediction alone."""


T = TypeVar("T")
Stack = TypeVar("Stack", bound=Plugins)


@dataclass(frozen=True, kw_only=True)
class Network(ABC, Generic[Stack]):
    """A model that gives logits for windows, under one or more stacks of plugins.

    An empty list of stacks stands for one stack without plugins. A network keeps nothing of a call, so
    threads can share it.
    """

    windower: Windower
    max_positions: int
    architecture: str
    revision: str | None
    precision: str
    device: str = "cpu"
    batch_limit: int | None = None
    """The most windows in a batch, if the user has set a limit."""
    threads: int = 0
    """How many batches are under way at once, beside the caller's own work."""
    rereads: bool = True
    """Whether plugins' views are read."""

    @abstractmethod
    def logits(self, stacks: Sequence[Stack], batch: Batch[Array]) -> Array:
        """Return the batch's logits under each stack, as [stacks, windows, 2, tokens]."""

    @abstractmethod
    def views(self, stack: Stack | None, batch: Batch[Array]) -> Array | None:
        """Return the orders in which a plugin wants the tokens read: [views, windows, tokens], or None."""

    def shared_fields(self) -> dict[str, Any]:
        """Return the fields that another kind of network needs to read windows as this one does."""
        return {field.name: getattr(self, field.name) for field in fields(Network)}

    @property
    def process(self) -> tuple[int, int]:
        """Return this process's rank, and how many processes share the work."""
        return 0, 1

    def gather(self, value: T) -> list[T]:
        """Return every process's value, by rank."""
        return [value]

    def read(
        self,
        windows: Windows,
        stacks: Sequence[Stack],
        label: str | None = None,
        share: slice = slice(None),
    ) -> Iterator[Reading]:
        """Yield each example's logits, which are -inf wherever neither an answer nor "no answer" can be."""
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

    def spans(self, windows: Windows, reading: Reading, stacks: Sequence[Stack]) -> list[Spans]:
        """Score every span of one example's passage, under each stack."""
        together = span_scores(windows, reading, self.windower.shape.max_answer)
        by_stack = [together.of(number) for number in range(len(together.null))]
        for number, spans in enumerate(by_stack):
            if spans.null == -np.inf and not (spans.scores > -np.inf).any():
                fault = f"Every answer to question {clipped(spans.example.id)} has the logit -inf"
                raise _logits_error(fault, stacks[number : number + 1])
        return by_stack

    def _checked_logits(self, stacks: Sequence[Stack], batch: Batch[Array]) -> Array:
        """Return the logits with -inf where no answer can be, and stop if any other is NaN or +inf."""
        logits = self.logits_over_views(stacks, batch) if self.rereads else self.logits(stacks, batch)
        is_no_answer = np.arange(logits.shape[-1]) == 0
        logits = np.where(can_bound(batch)[:, None] | is_no_answer, logits, -np.inf)
        is_sound = [(stack_logits < np.inf).all() for stack_logits in logits]
        if not all(is_sound):
            broken = [stack for stack, sound in zip(stacks, is_sound, strict=False) if not sound]
            raise _logits_error("The logits are not finite", broken)
        return logits

    def logits_over_views(self, stacks: Sequence[Stack], batch: Batch[Array]) -> Array:
        """Return each stack's logits, as their mean over any views that its plugins ask for."""
        orders = [self.views(stack, batch) for stack in stacks] if stacks else [self.views(None, batch)]
        if all(order is None for order in orders):
            return self.logits(stacks, batch)

        def logits_of(numbers: list[int], view: Batch[Array]) -> Array:
            chosen = [stacks[number] for number in numbers] if stacks else []
            return self.logits(chosen, view)

        return mean_logits(logits_of, batch, orders)


def _logits_error(fault: str, stacks: Sequence[Plugins]) -> DebiasQAError:
    """Return an error that blames the fewest plugins with which the fault appeared, or else the model."""
    suspects = min((stack.inference for stack in stacks), key=len, default=())
    if suspects:
        listed = " and ".join(f"'{member.name}'" for member in suspects)
        return DebiasQAError(f"{fault}. Check plugin {listed} and its options, or try `precision='fp32'`.")
    return DebiasQAError(
        f"{fault}. The model itself is at fault: train it with a lower `lr`, or try `precision='fp32'`."
    )
