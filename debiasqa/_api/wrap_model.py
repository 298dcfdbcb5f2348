"""The user's model with its plugins, as the module that their loop trains."""

from __future__ import annotations

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from debiasqa._api.wrap_data import locate
from debiasqa._model.adapters import drops_token_types, unwrapped
from debiasqa._model.backbone import Backbone
from debiasqa._model.forward import TrainingForward, infer
from debiasqa._model.prior import AnswerPrior
from debiasqa._plugins.stack import PluginStack, names
from debiasqa._util.errors import DebiasQAError
from debiasqa._windows.batching import Batch, Source
from debiasqa._windows.windows import Windows

_AUTOCAST: ContextVar[tuple[str, torch.dtype] | None] = ContextVar("autocast", default=None)
"""The device type and the dtype of the caller's mixed precision, during a call of the model."""
_MISSED_STEPS = 2
"""Weights that change this often between two calls of `step` show a loop that does not call it.

A single change may be a checkpoint that was loaded, or the trial step of an optimizer such as SAM.
"""


def _callers_precision() -> AbstractContextManager[object]:
    """Switch the caller's mixed precision back on, if it had any."""
    mode = _AUTOCAST.get()
    if mode is None:
        return nullcontext()
    device, dtype = mode
    return torch.autocast(device, dtype)


class WrappedModel(nn.Module):
    """The caller's model with the plugins. It also counts what a result records of the training."""

    def __init__(self, model: Any, stack: PluginStack, windows: Windows) -> None:
        super().__init__()
        backbone = Backbone(unwrapped(model), _callers_precision, token_types=not drops_token_types(model))
        self.hooked = TrainingForward(backbone, stack)
        self.prior = AnswerPrior(windows)
        self.batches = 0
        self.steps = 0
        self.windows_seen = 0
        self.loss_sums: Counter[str] = Counter()
        self._last_weights: Tensor | None = None
        self._weight_changes = 0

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
        """Return the "loss", which is a mean over the batch, and each of its terms.

        For a batch of an `eval_dataset`, return the plain span loss, and what `compute_metrics` needs.
        """
        window_set, rows = locate(window.tolist())
        source = Source(window_set.windows, rows)
        batch = Batch(input_ids, token_types, mask, sentence_index, word_index, offsets, labels, source)
        # The caller's mixed precision is for the encoder alone, as in `run`.
        device = mask.device.type
        mode = (device, torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else None
        token = _AUTOCAST.set(mode)
        try:
            with torch.autocast(device, enabled=False):
                return self._held_out(batch, window) if window_set.held_out else self._losses(batch)
        finally:
            _AUTOCAST.reset(token)

    def _losses(self, batch: Batch[Tensor]) -> dict[str, Tensor]:
        plugin_seed = int(torch.randint(2**31, ()))
        terms: dict[str, Tensor] = self.hooked(batch, self.prior, plugin_seed)
        if self.training:
            size = len(batch.mask)
            self.batches += 1
            self.windows_seen += size
            self.loss_sums.update({name: term.detach() * size for name, term in terms.items()})
            if self.hooked.stack.having("step"):
                self._watch_for_missed_steps()
        return {"loss": torch.stack(list(terms.values())).sum()} | terms

    def _held_out(self, batch: Batch[Tensor], window: Tensor) -> dict[str, Tensor]:
        [logits] = infer(self.hooked.backbone, [self.hooked.stack.without_inference()], batch)
        logits = logits.mT  # A Trainer pads the second axis, so the tokens must lie along it.
        return {"loss": nn.functional.cross_entropy(logits, batch.labels), "logits": logits, "window": window}

    def step(self) -> None:
        """Tell the plugins that the optimizer has taken a step."""
        self.steps += 1
        self._last_weights = None
        self._weight_changes = 0
        self.hooked.stack.step(distributed=torch.distributed.is_initialized())

    def refuse_if_never_stepped(self) -> None:
        """Stop if a plugin needs to be told of steps, and the training told it of none."""
        if self.hooked.stack.having("step") and self.batches and not self.steps:
            raise self._missed_steps()

    def _watch_for_missed_steps(self) -> None:
        """Stop if the last trained matrix keeps changing, which shows steps that nobody reported."""
        matrices = [p for p in self.hooked.backbone.parameters() if p.requires_grad and p.ndim > 1]
        if not matrices:
            return
        weights, before = matrices[-1].detach(), self._last_weights
        if before is not None and not weights.equal(before.to(weights)):
            self._weight_changes += 1
        self._last_weights = weights.clone()
        if self._weight_changes >= _MISSED_STEPS:
            raise self._missed_steps()

    def _missed_steps(self) -> DebiasQAError:
        return DebiasQAError(
            f"Plugin {names(self.hooked.stack.having('step'))} is not told of the optimizer's steps, so it "
            "cannot do its work. Pass callbacks=[wrapped.callback] to the Trainer, or call wrapped.step() "
            "after each step."
        )

    def __getattr__(self, name: str) -> Any:
        """Pass on the Trainer's switches for gradient checkpointing, whose names differ between releases."""
        if name.endswith(("_checkpointing_enable", "_checkpointing_disable")):
            return getattr(self.hooked.backbone.model, name)
        return super().__getattr__(name)

    def _replicate_for_data_parallel(self) -> NoReturn:
        """Refuse `DataParallel`, which calls this to copy a module to each GPU."""
        raise DebiasQAError(
            "DataParallel's replicas would all call one copy of each plugin. Start one process for each GPU "
            "with `torchrun --nproc-per-node N`, or show only one with CUDA_VISIBLE_DEVICES."
        )
