"""CF-EQA: counterfactual inference for extractive question answering."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from debiasqa import Calibration, Context, Embedding, ModelInfo, Plugin, PluginOptions, Tuning, hookimpl

_LENGTH_SCALE = 8.0
"""Length scale of the exponential smoothing kernel, in tokens."""
_SENTENCES = 8
"""How many sentences of a window have a mean of their own. Later ones share the last."""
_BORROWED_TOKENS = 30
"""A sentence's mean includes this many copies of the previous sentence's, in case it is seldom seen."""
_ROUNDS = 10
"""Rounds of backfitting. Later sentences lie at later positions, so one round cannot tell the two apart."""
_ALPHAS = {"logits": [step / 4 for step in range(21)], "embeddings": [0, 0.25, 0.5, 1, 2]}
"""The values of alpha that `fit` tries. In embeddings space, each costs an encoder pass."""
_HIGHEST_AUTO_ALPHA = 3
"""`auto` tries those values only up to this one."""
_PAPER_ALPHA = 2.0
_FIXED_ALPHA_FORM = {"alpha": _PAPER_ALPHA, "space": "logits", "min_count": 10}
_AUTHORS_FORM = _FIXED_ALPHA_FORM | {"rotate": False, "tokens": "all"}


class CounterfactualQA(Plugin):
    """CF-EQA: at prediction, take away what an average input would have made the model answer."""

    class Options(PluginOptions):
        alpha: float | Literal["fit", "auto"] = "fit"
        """How much of the average to take away. fit chooses on training questions, auto on held-out ones."""
        space: Literal["logits", "embeddings"] = "logits"
        """Correct the logits, as the authors' code does, or the embeddings, as the paper's Eq. 4-6 do."""
        source: Literal["train", "eval"] = "train"
        """Average over a sample of the training inputs, or over all evaluation inputs."""
        rotate: bool = True
        """Rotate training passages first, so that the average holds the bias and not the true answers."""
        samples: PositiveInt = 500
        """The most training questions to average over."""
        tokens: Literal["all", "passage", "sentences"] = "sentences"
        """Average over all tokens, over the passage's alone, or over the passage's sentence by sentence."""
        min_count: PositiveInt = 2000
        """A position seen less often than this borrows from its neighbours."""
        null_input: Literal["shared", "per_position"] = "shared"
        """In embeddings space, whether there is one average input or one for each position."""

        @model_validator(mode="before")
        @classmethod
        def _default_alpha(cls, values: dict[str, Any]) -> dict[str, Any]:
            """Default to the paper's alpha with `source=eval`, which may have no questions to fit it on."""
            if values.get("source") == "eval":
                return {"alpha": _PAPER_ALPHA} | values
            return values

    options: Options
    title = "counterfactual inference"
    cost = "calibration"
    forms: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "rotated": _FIXED_ALPHA_FORM | {"rotate": True, "tokens": "passage"},
        "authors": _AUTHORS_FORM,
        "paper": _AUTHORS_FORM | {"source": "eval"},
    }
    acts_in = "prediction"
    mean: Tensor
    """[positions, width]: the mean start and end logit, or the mean embedding scaled to unit length."""
    mean_in_sentence: Tensor
    """[positions, sentences, 2], with `tokens=sentences`: the mean logits there, given the sentence."""

    def calibration(self) -> Calibration:
        """Ask for a pass over a sample of the training inputs, or over all evaluation inputs."""
        options = self.options
        return Calibration(
            source=options.source,
            size=options.samples if options.source == "train" else None,
            rotate=options.rotate and options.source == "train",
            key=f"{options.space} {options.tokens} {options.min_count} {options.null_input}",
        )

    def tuning(self) -> Tuning | None:
        """Ask for alpha to be chosen, unless it is a number."""
        values = _ALPHAS[self.options.space]
        if self.options.alpha == "fit":
            return Tuning(
                option="alpha",
                values=values,
                size=self.options.samples,
                source="train",
                fallback=_PAPER_ALPHA,
            )
        if self.options.alpha == "auto":
            return Tuning(option="alpha", values=[alpha for alpha in values if alpha <= _HIGHEST_AUTO_ALPHA])
        return None

    @property
    def _alpha(self) -> float:
        """Return alpha as a number. Until it has been chosen, it is the paper's."""
        return _PAPER_ALPHA if isinstance(self.options.alpha, str) else self.options.alpha

    @property
    def _by_sentence(self) -> bool:
        """Tell whether the mean depends on a token's sentence as well as its position."""
        return self.options.tokens == "sentences" and self.options.space == "logits"

    @hookimpl
    def setup(self, model: ModelInfo) -> None:
        """Create the buffers for the means."""
        width = 2  # A start and an end logit.
        if self.options.space == "embeddings":
            self.needs = frozenset({"embedding layer"})
            width = model.embedding_size
        self.register_buffer("mean", torch.zeros(model.max_positions, width))
        if self._by_sentence:
            self.register_buffer("mean_in_sentence", torch.zeros(model.max_positions, _SENTENCES, width))

    @hookimpl
    def calibrate(self, logits: Tensor, ctx: Context) -> dict[str, Tensor]:
        """Add up the logits or embeddings at each position, and count them.

        Both results are [positions, ...], or [positions, sentences, ...] for a mean by sentence.
        """
        values = logits.mT if self.options.space == "logits" else ctx.embeddings  # [windows, tokens, width]
        counted = ctx.mask if self.options.tokens == "all" else ctx.passage_mask
        if self._by_sentence:
            sentences = _sentences(ctx.sentence_index)
            in_sentence = sentences[..., None] == torch.arange(_SENTENCES, device=logits.device)
            counted = counted[..., None] & in_sentence
            values = values[:, :, None]
        counted = counted[..., None]
        return {
            "sum": _padded(values.where(counted, 0).sum(0), len(self.mean)),
            "count": _padded(counted.sum(0), len(self.mean)),
        }

    @hookimpl
    def calibrated(self, totals: Mapping[str, Tensor]) -> None:
        """Turn the sums into smoothed means."""
        total, count = totals["sum"], totals["count"]
        if self._by_sentence:
            self.mean_in_sentence.copy_(_mean_in_sentence(total, count, self.options.min_count))
            total, count = total.sum(1), count.sum(1)
        mean = _smoothed_mean(total, count, self.options.min_count)
        if self.options.space == "embeddings":
            direction = total.sum(0) if self.options.null_input == "shared" else mean
            mean = nn.functional.normalize(direction, dim=-1)
        self.mean.copy_(mean)

    @hookimpl
    def embed(self, embedding: Embedding, ctx: Context) -> Embedding | None:
        """Subtract alpha times each embedding's projection on the average input, in embeddings space."""
        if ctx.phase != "predict" or self.options.space != "embeddings":
            return None
        null_input = self.mean[: ctx.mask.shape[1]]

        def subtract_projection(vectors: Tensor) -> Tensor:
            length = (vectors * null_input).sum(-1, keepdim=True)
            return vectors - self._alpha * length * null_input

        return embedding.map(subtract_projection)

    @hookimpl
    def inference(self, logits: Tensor, ctx: Context) -> Tensor | None:
        """Subtract alpha times the mean logits, in logits space."""
        if self.options.space != "logits":
            return None
        tokens = logits.shape[-1]
        if self._by_sentence:
            positions = torch.arange(tokens, device=logits.device)
            mean = self.mean_in_sentence[positions, _sentences(ctx.sentence_index)].transpose(1, 2)
        else:
            mean = self.mean[:tokens].T
        return logits - self._alpha * mean


def _padded(values: Tensor, length: int) -> Tensor:
    """Extend the first axis to `length` with zeros, so that every batch gives the same shape."""
    zeros = values.new_zeros(length - len(values), *values.shape[1:])
    return torch.cat([values, zeros])


def _sentences(sentence_index: Tensor) -> Tensor:
    """Return each token's sentence, counted from the first in its window. Outside the passage it is 0."""
    in_passage = sentence_index >= 0
    last = sentence_index.amax(1, keepdim=True)
    first = sentence_index.where(in_passage, last).amin(1, keepdim=True)
    return (sentence_index - first).clamp(0, _SENTENCES - 1)


def _mean_in_sentence(total: Tensor, count: Tensor, min_count: int) -> Tensor:
    """Fit the mean logits, [positions, sentences, 2], as a term for the sentence plus one for the position.

    This is backfitting: each term in turn is set to the mean of what the other leaves.
    """
    sentence_counts = count.sum(0)
    position_counts = count.sum(1)
    by_position = torch.zeros_like(total[:, :1])
    for _ in range(_ROUNDS):
        sentence_sums = (total - count * by_position).sum(0)
        by_sentence = sentence_sums / sentence_counts.clamp(min=1)
        for n in range(1, _SENTENCES):
            borrowed = _BORROWED_TOKENS * by_sentence[n - 1]
            by_sentence[n] = (sentence_sums[n] + borrowed) / (sentence_counts[n] + _BORROWED_TOKENS)
        position_sums = (total - count * by_sentence).sum(1)
        by_position = _smoothed_mean(position_sums, position_counts, min_count)[:, None]
    return by_sentence + by_position


def _smoothed_mean(total: Tensor, count: Tensor, min_count: int) -> Tensor:
    """Return the mean at each position. A count below `min_count` is made up with the mean nearby."""
    positions = torch.arange(len(count), device=count.device)
    mean = total / count.clamp(min=1)
    log_count = count.log().T
    nearby_means = []
    # In blocks, because a model can have thousands of positions and the weights are square.
    for block in positions.split(512):
        distances = (block[:, None] - positions).abs()
        # A position weighs count · exp(-distance / length scale).
        weights = (log_count - distances / _LENGTH_SCALE).softmax(-1)
        nearby_means.append(weights @ mean)
    missing = (min_count - count).clamp(min=0)
    return (total + missing * torch.cat(nearby_means)) / (count + missing)
