"""The model with its plugins: where each hook is called. Hooks work in float32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from debiasqa._model.backbone import Backbone
from debiasqa._model.prior import AnswerPrior
from debiasqa._plugins.context import PADDING_LOGIT, Context, Embedding, Phase, Targets
from debiasqa._plugins.stack import PluginStack, names
from debiasqa._util.errors import DebiasQAError
from debiasqa._windows.batching import Batch


class TrainingForward(nn.Module):
    """What is trained. Plugins live in this module and their hooks run in `forward`, so DDP sees them."""

    def __init__(self, backbone: Backbone, stack: PluginStack) -> None:
        super().__init__()
        self.backbone = backbone
        self.stack = stack

    def forward(self, batch: Batch[Tensor], prior: AnswerPrior, seed: int) -> dict[str, Tensor]:
        """The training loss, as named means over the batch's windows."""
        logits, ctx = encode(self.backbone, self.stack, batch, "train", prior, seed)
        mixed = self.stack.chain("logits", logits, ctx)
        span = self._span_loss(mixed, batch.labels, ctx)
        if self.training and self.stack.having("tally"):
            each = nn.functional.cross_entropy(mixed.detach().mT, batch.labels, reduction="none")
            self.stack.tally(each.mean(-1), ctx)
        terms = self.stack.losses(logits, ctx)
        if logits.requires_grad and not any(term.requires_grad for term in (span, *terms.values())):
            raise DebiasQAError(
                f"The logits from plugin {names(self.stack.having('logits'))} are detached, so nothing "
                "would be learned. Compute them from the given logits, without detach() or no_grad()."
            )
        for parameter in self.stack.parameters():
            # DDP fails unless every parameter gets a gradient, and a plugin may leave one unused.
            span = span + 0 * parameter.sum()
        return {"span": span} | terms

    def _span_loss(self, logits: Tensor, labels: Tensor, ctx: Context) -> Tensor:
        if not self.stack.having("targets"):
            return nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
        on_label = torch.arange(logits.shape[-1], device=logits.device) == labels[..., None]
        plain = Targets(distribution=on_label.float(), weights=logits.new_ones(len(logits)))
        targets = self.stack.targets(plain, ctx)
        each = -(targets.distribution * logits.log_softmax(-1)).sum(-1).mean(-1)
        return (targets.weights * each).mean()


def encode(
    backbone: Backbone,
    stack: PluginStack,
    batch: Batch[Tensor],
    phase: Phase,
    prior: AnswerPrior | None = None,
    seed: int = 0,
) -> tuple[Tensor, Context]:
    """The model's own logits, and the context for the hooks that follow the encoder."""
    ctx, plain = _start(backbone, batch, phase, prior, seed)
    return _run(backbone, stack, batch, stack.embed(plain, ctx), ctx)


def infer(backbone: Backbone, stacks: Sequence[PluginStack], batch: Batch[Tensor]) -> Tensor:
    """[stacks, windows, 2, tokens]. Stacks that leave the input alone share one encoder pass."""
    shared = None
    outputs = []
    for stack in stacks:
        ctx, plain = _start(backbone, batch, "predict", None, 0)
        embedding = stack.embed(plain, ctx)
        if embedding is plain:
            logits, encoded = shared = shared or _run(backbone, stack, batch, plain, ctx)
        else:
            logits, encoded = _run(backbone, stack, batch, embedding, ctx)
        # A copy, so that a plugin that edits in place cannot spoil the next stack's logits.
        outputs.append(stack.chain("inference", logits.clone(), replace(encoded, generator=ctx.generator)))
    return torch.stack(outputs)


def views(backbone: Backbone, stack: PluginStack, batch: Batch[Tensor]) -> Tensor | None:
    return stack.views(_start(backbone, batch, "predict", None, 0)[0])


def _start(
    backbone: Backbone, batch: Batch[Tensor], phase: Phase, prior: AnswerPrior | None, seed: int
) -> tuple[Context, Embedding]:
    positions = torch.arange(batch.mask.shape[1], device=batch.mask.device)
    plain = Embedding(position_ids=positions.expand_as(batch.mask))
    ctx = Context(
        phase=phase,
        input_ids=batch.input_ids,
        mask=batch.mask,
        passage_mask=batch.sentence_index >= 0,
        sentence_index=batch.sentence_index,
        word_index=batch.word_index,
        labels=batch.labels if phase == "train" else None,
        generator=torch.Generator().manual_seed(seed),
        _embed_words=backbone.model.get_input_embeddings(),
        _prior=prior,
        _ranks=prior.window_ranks if prior else None,
        _encode=partial(_encode_changed, backbone, batch, plain),
        _token_types=batch.token_types,
        _offsets=batch.offsets,
        _source=batch.source,
    )
    return ctx, plain


def _encode_changed(
    backbone: Backbone, batch: Batch[Tensor], embedding: Embedding, ids: Tensor, mask: Tensor
) -> Tensor:
    changed = batch._replace(input_ids=ids, mask=mask)
    logits: Tensor = backbone(changed, embedding.position_ids, embedding._changes).logits
    # DeBERTa lets a hidden token attend to every other, padding included.
    return logits.masked_fill(~mask[:, None], 0).masked_fill(~batch.mask[:, None], PADDING_LOGIT)


def _run(
    backbone: Backbone, stack: PluginStack, batch: Batch[Tensor], embedding: Embedding, ctx: Context
) -> tuple[Tensor, Context]:
    positions = embedding.position_ids
    try:
        encoded = backbone(batch, positions, embedding._changes)
    except (IndexError, RuntimeError) as error:
        if not positions.is_cpu:  # A GPU that has met a bad index can no longer be read.
            raise
        low, high = map(int, positions.aminmax())
        if low >= 0 and high < backbone.max_positions:
            raise
        raise DebiasQAError(
            f"Plugin {names(stack.having('embed'))} gave position ids from {low} to {high}, and this "
            f"model has 0 to {backbone.max_positions - 1}. Stay below ModelInfo.max_positions."
        ) from error
    logits = encoded.logits.masked_fill(~batch.mask[:, None], PADDING_LOGIT)
    return logits, replace(
        ctx,
        _hidden=encoded.hidden,
        _embeddings=encoded.embeddings,
        _encode=partial(_encode_changed, backbone, batch, embedding),
    )
