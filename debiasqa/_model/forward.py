"""One pass of the model over a batch, with the plugins' hooks called round it.

`debiasqa/hookspecs.py` describes each hook. A call such as `stack.embed(...)` runs that hook of every plugin
that has it, and checks what each returns: see `_plugins/stack.py`.

In training, `TrainingForward.forward` turns a batch into a loss:

1. `embed` changes what enters the encoder.
2. The model runs, and gives its own logits.
3. `logits` changes the logits that the span loss sees.
4. `targets` weights the span loss, or gives it soft targets.
5. `tally` sees each window's span loss, and returns sums for `step`.
6. `loss` adds further terms, from the model's own logits.

In prediction, `views` and `infer` turn a batch into the logits that answers are decoded from:

1. `views` asks for the batch to be read in several orders. `_windows/views.py` repeats the next three steps
   for each order, and takes the mean.
2. `embed` changes what enters the encoder.
3. The model runs, and gives its own logits.
4. `inference` changes those logits.

The other hooks are called elsewhere, because they do not belong to one such pass:

- `setup` comes first, when a plugin meets its model, in `_model/network.py`.
- `examples` and then `prepare` come before training, in `_training/epochs.py` and `_runner/train.py`.
- `step` follows each optimizer step, in `_training/loop.py`.
- `calibrate` and then `calibrated` come between training and prediction, in `_model/network.py`.
- `measure` and `orders` work on lists of documents, in `_readers/`.

Logits are shaped [windows, 2, tokens], with start logits before end logits. Hooks work in float32, whatever
the encoder's precision.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from debiasqa._model.backbone import Backbone
from debiasqa._model.prior import AnswerPrior
from debiasqa._plugins.context import PADDING_LOGIT, Context, Embedding, Phase, Targets
from debiasqa._plugins.stack import PluginStack, names
from debiasqa._util.errors import DebiasQAError
from debiasqa._windows.batching import Batch


class TrainingForward(nn.Module):
    """The model and its plugins, as the one module that is trained.

    DistributedDataParallel sees only the parameters of one module, used inside its `forward`.
    """

    def __init__(self, backbone: Backbone, stack: PluginStack) -> None:
        super().__init__()
        self.backbone = backbone
        self.stack = stack

    def forward(self, batch: Batch[Tensor], prior: AnswerPrior, seed: int) -> dict[str, Tensor]:
        """Return the terms of the training loss by name, each as a mean over the batch's windows."""
        own_logits, ctx = encode(self.backbone, self.stack, batch, "train", prior, seed)
        logits = self.stack.chain("logits", own_logits, ctx)
        span_loss = self._span_loss(logits, batch.labels, ctx)
        if self.training and self.stack.having("tally"):
            self.stack.tally(_loss_of_each_window(logits.detach(), batch.labels), ctx)
        plugin_losses = self.stack.losses(own_logits, ctx)

        if own_logits.requires_grad:
            self._check_has_gradient([span_loss, *plugin_losses.values()])
        for parameter in self.stack.parameters():
            # DDP fails unless every parameter gets a gradient, and a plugin may leave one unused.
            span_loss = span_loss + 0 * parameter.sum()
        return {"span": span_loss} | plugin_losses

    def _span_loss(self, logits: Tensor, labels: Tensor, ctx: Context) -> Tensor:
        """Return the cross-entropy against the labels, or against what `targets` hooks make of them."""
        if not self.stack.having("targets"):
            return cross_entropy(logits.flatten(0, 1), labels.flatten())
        is_label = torch.arange(logits.shape[-1], device=logits.device) == labels[..., None]
        hard_targets = Targets(distribution=is_label.float(), weights=logits.new_ones(len(logits)))
        targets = self.stack.targets(hard_targets, ctx)
        window_losses = -(targets.distribution * logits.log_softmax(-1)).sum(-1).mean(-1)
        return (targets.weights * window_losses).mean()

    def _check_has_gradient(self, losses: Sequence[Tensor]) -> None:
        if not any(loss.requires_grad for loss in losses):
            raise DebiasQAError(
                f"The logits from plugin {names(self.stack.having('logits'))} are detached, so nothing "
                "would be learned. Compute them from the given logits, without detach() or no_grad()."
            )


def encode(
    backbone: Backbone,
    stack: PluginStack,
    batch: Batch[Tensor],
    phase: Phase,
    prior: AnswerPrior | None = None,
    seed: int = 0,
) -> tuple[Tensor, Context]:
    """Call the `embed` hooks and run the model. Return its own logits, and the context for later hooks."""
    plain = _plain_embedding(batch)
    ctx = _make_context(backbone, batch, plain, phase, prior, seed)
    embedding = stack.embed(plain, ctx)
    return _run_model(backbone, stack, batch, embedding, ctx)


def views(backbone: Backbone, stack: PluginStack, batch: Batch[Tensor]) -> Tensor | None:
    """Return the orders in which a plugin wants the tokens read, as [views, windows, tokens], or None."""
    ctx = _make_context(backbone, batch, _plain_embedding(batch), "predict")
    return stack.views(ctx)


def infer(backbone: Backbone, stacks: Sequence[PluginStack], batch: Batch[Tensor]) -> Tensor:
    """Return the logits of prediction under each stack of plugins, as [stacks, windows, 2, tokens].

    Stacks that leave the input alone share one pass of the model, which makes comparing them cheap.
    """
    shared_pass = None
    outputs = []
    for stack in stacks:
        plain = _plain_embedding(batch)
        ctx = _make_context(backbone, batch, plain, "predict")
        embedding = stack.embed(plain, ctx)
        if embedding is plain:
            if shared_pass is None:
                shared_pass = _run_model(backbone, stack, batch, plain, ctx)
            logits, later_ctx = shared_pass
        else:
            logits, later_ctx = _run_model(backbone, stack, batch, embedding, ctx)

        # Each stack has its own generator and its own copy of the logits, so that none affects the next.
        later_ctx = replace(later_ctx, generator=ctx.generator)
        outputs.append(stack.chain("inference", logits.clone(), later_ctx))
    return torch.stack(outputs)


def _plain_embedding(batch: Batch[Tensor]) -> Embedding:
    """Return the embedding that no plugin has changed, with positions counted from 0."""
    positions = torch.arange(batch.mask.shape[1], device=batch.mask.device)
    return Embedding(position_ids=positions.expand_as(batch.mask))


def _make_context(
    backbone: Backbone,
    batch: Batch[Tensor],
    embedding: Embedding,
    phase: Phase,
    prior: AnswerPrior | None = None,
    seed: int = 0,
) -> Context:
    """Build what hooks are told about a batch before the model has run."""
    return Context(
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
        _encode=partial(_encode_changed, backbone, batch, embedding),
        _token_types=batch.token_types,
        _offsets=batch.offsets,
        _source=batch.source,
    )


def _run_model(
    backbone: Backbone, stack: PluginStack, batch: Batch[Tensor], embedding: Embedding, ctx: Context
) -> tuple[Tensor, Context]:
    """Return the model's own logits, and `ctx` with the model's hidden states and embeddings added."""
    try:
        encoded = backbone(batch, embedding.position_ids, embedding._changes)
    except (IndexError, RuntimeError) as error:
        _explain_bad_positions(error, embedding.position_ids, backbone, stack)
        raise
    logits = encoded.logits.masked_fill(~batch.mask[:, None], PADDING_LOGIT)
    later_ctx = replace(
        ctx,
        _hidden=encoded.hidden,
        _embeddings=encoded.embeddings,
        _encode=partial(_encode_changed, backbone, batch, embedding),
    )
    return logits, later_ctx


def _explain_bad_positions(
    error: Exception, position_ids: Tensor, backbone: Backbone, stack: PluginStack
) -> None:
    """Raise an error that names the plugin, if the model failed on position ids that it does not have.

    The ids are not checked beforehand, because reading them would slow every step.
    """
    if not position_ids.is_cpu:  # A GPU that has met a bad index can no longer be read.
        return
    lowest, highest = int(position_ids.min()), int(position_ids.max())
    if lowest < 0 or highest >= backbone.max_positions:
        raise DebiasQAError(
            f"Plugin {names(stack.having('embed'))} gave position ids from {lowest} to {highest}, and this "
            f"model has 0 to {backbone.max_positions - 1}. Stay below ModelInfo.max_positions."
        ) from error


def _encode_changed(
    backbone: Backbone, batch: Batch[Tensor], embedding: Embedding, input_ids: Tensor, mask: Tensor
) -> Tensor:
    """Run the model again with other tokens or another mask. This is behind `Context.encode`."""
    changed = batch._replace(input_ids=input_ids, mask=mask)
    logits: Tensor = backbone(changed, embedding.position_ids, embedding._changes).logits
    # A hidden token gets 0, because in DeBERTa it attends to every other token, padding included.
    logits = logits.masked_fill(~mask[:, None], 0)
    return logits.masked_fill(~batch.mask[:, None], PADDING_LOGIT)


def _loss_of_each_window(logits: Tensor, labels: Tensor) -> Tensor:
    """Return each window's cross-entropy, as the mean of its start's and its end's."""
    return cross_entropy(logits.mT, labels, reduction="none").mean(-1)
