"""The user's model with its plugins, as the module that their loop trains."""

from __future__ import annotations

import logging
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from debiasqa._api.wrap_data import located
from debiasqa._errors import DebiasQAError
from debiasqa._plugins.stack import Stack, names
from debiasqa._readers.span.batching import Batch, Source
from debiasqa._readers.span.pytorch.backbone import Backbone
from debiasqa._readers.span.pytorch.hooked import HookedModel, infer
from debiasqa._readers.span.pytorch.prior import AnswerPrior
from debiasqa._readers.span.windows import Windows

_AUTOCAST: ContextVar[tuple[str, torch.dtype] | None] = ContextVar("autocast", default=None)
_UNSTEPPED = 100
"""More micro-batches than this are unlikely to be one optimizer step."""


def _callers_precision() -> AbstractContextManager[object]:
    return torch.autocast(*mode) if (mode := _AUTOCAST.get()) else nullcontext()


class WrappedModel(nn.Module):
    def __init__(self, model: Any, stack: Stack, windows: Windows) -> None:
        super().__init__()
        self.hooked, self.prior = (
            HookedModel(Backbone(model, _callers_precision), stack),
            AnswerPrior(windows),
        )
        self.batches, self.steps, self.windows_seen = 0, 0, 0
        self.loss_sums: Counter[str] = Counter()

    def forward(
        self,
        input_ids: Tensor,
        token_types: Tensor,
        mask: Tensor,
        sentence_index: Tensor,
        word_index: Tensor,
        offsets: Tensor,
        labels: Tensor,
        window: Tensor,
    ) -> dict[str, Tensor]:
        """The "loss", which is a mean over the batch, and each of its terms.

        For an `eval_dataset`, the plain span loss, and what `compute_metrics` needs.
        """
        owner, rows = located(window.tolist())
        batch = Batch(
            input_ids,
            token_types,
            mask,
            sentence_index,
            word_index,
            offsets,
            labels,
            Source(owner.windows, rows),
        )
        # The caller's mixed precision is for the encoder alone, as in `run`.
        device = mask.device.type
        mode = _AUTOCAST.set(
            (device, torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else None
        )
        try:
            with torch.autocast(device, enabled=False):
                return self._held_out(batch, window) if owner.held_out else self._losses(batch)
        finally:
            _AUTOCAST.reset(mode)

    def _losses(self, batch: Batch[Tensor]) -> dict[str, Tensor]:
        terms: dict[str, Tensor] = self.hooked(batch, self.prior, int(torch.randint(2**31, ())))
        if self.training:
            self.batches, self.windows_seen = self.batches + 1, self.windows_seen + len(batch.mask)
            self.loss_sums.update({name: term.detach() * len(batch.mask) for name, term in terms.items()})
            if self.batches == _UNSTEPPED:
                self.warn_if_unstepped()
        return {"loss": torch.stack(list(terms.values())).sum()} | terms

    def _held_out(self, batch: Batch[Tensor], window: Tensor) -> dict[str, Tensor]:
        # A Trainer pads the second axis, so that is the tokens'.
        logits = infer(self.hooked.backbone, [self.hooked.stack.without_inference()], batch)[0].mT
        return {"loss": nn.functional.cross_entropy(logits, batch.labels), "logits": logits, "window": window}

    def step(self) -> None:
        self.steps += 1
        self.hooked.stack.step(distributed=torch.distributed.is_initialized())

    def warn_if_unstepped(self) -> None:
        if (waiting := self.hooked.stack.having("step")) and self.batches and not self.steps:
            logging.getLogger("debiasqa").warning(
                "Plugin %s has seen no optimizer step. Pass callbacks=[wrapped.callback] to the Trainer, or "
                "call wrapped.step() after each.",
                names(waiting),
            )

    def __getattr__(self, name: str) -> Any:
        """The Trainer switches gradient checkpointing, by names that differ between releases."""
        if name.endswith(("_checkpointing_enable", "_checkpointing_disable")):
            return getattr(self.hooked.backbone.model, name)
        return super().__getattr__(name)

    def _replicate_for_data_parallel(self) -> NoReturn:
        raise DebiasQAError(
            "DataParallel's replicas would all call one copy of each plugin. Start one process for each GPU "
            "with `torchrun --nproc-per-node N`, or show only one with CUDA_VISIBLE_DEVICES."
        )
