"""The model with its plugins: where each hook is called."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import torch
from torch import Tensor, nn

from debiasqa._modeling.backbone import Backbone
from debiasqa._modeling.batching import Batch
from debiasqa._modeling.prior import AnswerPrior
from debiasqa._plugins.context import PADDING_LOGIT, Context, Embedding, Phase
from debiasqa._plugins.stack import Stack


class HookedModel(nn.Module):
    """Plugins live in this module and training hooks run in its `forward`, so that DDP sees them.

    Only the encoder runs inside `encoder_mode`, which may lower the precision. Hooks work in float32.
    """

    def __init__(
        self,
        backbone: Backbone,
        stack: Stack,
        encoder_mode: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.stack = stack
        self.prior: AnswerPrior | None = None
        self._encoder_mode = encoder_mode

    def forward(self, batch: Batch, seed: int) -> dict[str, Tensor]:
        """The training loss, as named means over the batch's windows."""
        logits, ctx = self.encode(batch, "train", self.stack, seed)
        mixed = self.stack.chain("logits", logits, ctx)
        span = nn.functional.cross_entropy(mixed.flatten(0, 1), batch.labels.flatten())
        for parameter in self.stack.parameters():
            # DDP fails unless every parameter gets a gradient, and a plugin may leave one unused.
            span = span + 0 * parameter.sum()
        return {"span": span} | self.stack.losses(logits, ctx)

    def encode(self, batch: Batch, phase: Phase, stack: Stack, seed: int = 0) -> tuple[Tensor, Context]:
        """The model's own logits, and the context for the hooks that follow the encoder."""
        ctx, plain = self._start(batch, phase, seed)
        return self._run(batch, stack.embed(plain, ctx), ctx)

    def infer(self, batch: Batch, stacks: Sequence[Stack]) -> Tensor:
        """[stacks, windows, 2, tokens]. Stacks that leave the input alone share one encoder pass."""
        shared = None
        outputs = []
        for stack in stacks:
            ctx, plain = self._start(batch, "predict", 0)
            embedding = stack.embed(plain, ctx)
            if embedding is plain:
                logits, encoded = shared = shared or self._run(batch, plain, ctx)
            else:
                logits, encoded = self._run(batch, embedding, ctx)
            # A copy, so that a plugin that edits in place cannot spoil the next stack's logits.
            outputs.append(
                stack.chain("inference", logits.clone(), replace(encoded, generator=ctx.generator))
            )
        return torch.stack(outputs)

    def _start(self, batch: Batch, phase: Phase, seed: int) -> tuple[Context, Embedding]:
        training = phase == "train"
        ctx = Context(
            phase=phase,
            input_ids=batch.input_ids,
            mask=batch.mask,
            passage_mask=batch.sentence_index >= 0,
            sentence_index=batch.sentence_index,
            word_index=batch.word_index,
            labels=batch.labels if training else None,
            generator=torch.Generator().manual_seed(seed),
            _embed_words=self.backbone.model.get_input_embeddings(),
            _prior=self.prior if training else None,
        )
        positions = torch.arange(batch.mask.shape[1], device=batch.mask.device)
        return ctx, Embedding(position_ids=positions.expand_as(batch.mask))

    def _run(self, batch: Batch, embedding: Embedding, ctx: Context) -> tuple[Tensor, Context]:
        with self._encoder_mode():
            encoded = self.backbone(batch, embedding.position_ids, embedding._changes)
        logits = encoded.logits.float().masked_fill(~batch.mask[:, None], PADDING_LOGIT)
        return logits, replace(ctx, _hidden=encoded.hidden, _embeddings=encoded.embeddings)
