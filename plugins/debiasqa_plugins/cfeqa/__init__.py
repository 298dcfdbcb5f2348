"""CF-EQA: counterfactual inference for extractive question answering."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from debiasqa import Calibration, Context, Embedding, ModelInfo, Plugin, PluginOptions, Tuning, hookimpl

_REACH = 8.0
"""A position's say in a neighbour's fallback shrinks by a factor e over this many tokens."""
_SENTENCES = 8
"""Later sentences of a window share the mean of the last of these."""
_BORROWED = 30
"""Each sentence's mean counts this many tokens of the one before, in case it is seldom or never seen."""
_ROUNDS = 10
"""Later sentences lie at later positions, so one round cannot tell the two effects apart."""
_ALPHAS = {"logits": [step / 4 for step in range(21)], "embeddings": [0, 0.25, 0.5, 1, 2]}
"""What `fit` tries, and `auto` up to 3. In embeddings space each value costs an encoder pass."""
_PAPER_ALPHA = 2.0
_FIXED = {"alpha": _PAPER_ALPHA, "space": "logits", "min_count": 10}
_AUTHORS = _FIXED | {"rotate": False, "tokens": "all"}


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
        def _without_training_data(cls, values: dict[str, Any]) -> dict[str, Any]:
            return {"alpha": _PAPER_ALPHA} | values if values.get("source") == "eval" else values

    options: Options
    title = "counterfactual inference"
    cost = "calibration"
    forms: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "rotated": _FIXED | {"rotate": True, "tokens": "passage"},
        "authors": _AUTHORS,
        "paper": _AUTHORS | {"source": "eval"},
    }
    interface = 3
    acts_in = "prediction"
    mean: Tensor
    """[positions, width]: the mean start and end logit, or the mean embedding scaled to unit length."""
    mean_in_sentence: Tensor
    """[positions, sentences, 2], with `tokens=sentences`: the mean logits there, given the sentence."""

    def calibration(self) -> Calibration:
        options = self.options
        return Calibration(
            source=options.source,
            size=options.samples if options.source == "train" else None,
            rotate=options.rotate and options.source == "train",
            key=f"{options.space} {options.tokens} {options.min_count} {options.null_input}",
        )

    def tuning(self) -> Tuning | None:
        values = _ALPHAS[self.options.space]
        if self.options.alpha == "fit":
            return Tuning(
                option="alpha",
                values=values,
                size=self.options.samples,
                source="train",
                fallback=_PAPER_ALPHA,
            )
        return Tuning(option="alpha", values=values[:13]) if self.options.alpha == "auto" else None

    @property
    def _alpha(self) -> float:
        return _PAPER_ALPHA if isinstance(self.options.alpha, str) else self.options.alpha

    @property
    def _by_sentence(self) -> bool:
        return self.options.tokens == "sentences" and self.options.space == "logits"

    @hookimpl
    def setup(self, model: ModelInfo) -> None:
        width = 2
        if self.options.space == "embeddings":
            self.needs, width = frozenset({"embedding layer"}), model.embedding_size
        self.register_buffer("mean", torch.zeros(model.max_positions, width))
        if self._by_sentence:
            self.register_buffer("mean_in_sentence", torch.zeros(model.max_positions, _SENTENCES, width))

    @hookimpl
    def calibrate(self, logits: Tensor, ctx: Context) -> dict[str, Tensor]:
        values = logits.mT if self.options.space == "logits" else ctx.embeddings
        counted = (ctx.mask if self.options.tokens == "all" else ctx.passage_mask)[..., None]
        if self._by_sentence:
            inside = _sentences(ctx)[..., None] == torch.arange(_SENTENCES, device=logits.device)
            values, counted = values[:, :, None], (counted & inside)[..., None]
        to_full_length = (0, 0) * (values.ndim - 2) + (0, len(self.mean) - values.shape[1])
        return {
            "sum": nn.functional.pad(values.where(counted, 0).sum(0), to_full_length),
            "count": nn.functional.pad(counted.sum(0), to_full_length),
        }

    @hookimpl
    def calibrated(self, totals: Mapping[str, Tensor]) -> None:
        total, count = totals["sum"], totals["count"]
        if self._by_sentence:
            self.mean_in_sentence.copy_(_mean_in_sentence(total, count, self.options.min_count))
            total, count = total.sum(1), count.sum(1)
        mean = _smoothed_mean(total, count, self.options.min_count)
        if self.options.space == "embeddings":
            shared = self.options.null_input == "shared"
            mean = nn.functional.normalize(total.sum(0) if shared else mean, dim=-1)
        self.mean.copy_(mean)

    @hookimpl
    def embed(self, embedding: Embedding, ctx: Context) -> Embedding | None:
        if ctx.phase != "predict" or self.options.space != "embeddings":
            return None
        null = self.mean[: ctx.mask.shape[1]]
        return embedding.map(lambda x: x - self._alpha * (x * null).sum(-1, keepdim=True) * null)

    @hookimpl
    def inference(self, logits: Tensor, ctx: Context | None = None) -> Tensor | None:
        if self.options.space != "logits":
            return None
        if self._by_sentence and ctx is not None:
            positions = torch.arange(logits.shape[-1], device=logits.device)
            return logits - self._alpha * self.mean_in_sentence[positions, _sentences(ctx)].transpose(1, 2)
        return logits - self._alpha * self.mean[: logits.shape[-1]].T


def _sentences(ctx: Context) -> Tensor:
    """Each token's sentence, counted from the first that the model sees. Outside the passage it is 0."""
    index = ctx.sentence_index
    first = index.where(ctx.passage_mask, index.amax(1, keepdim=True)).amin(1, keepdim=True)
    return (index - first).clamp(0, _SENTENCES - 1)


def _mean_in_sentence(total: Tensor, count: Tensor, min_count: int) -> Tensor:
    """[positions, sentences, 2]: a term for the sentence plus one for the position, found by backfitting."""
    counts, by_position = count.sum(0), torch.zeros_like(total[:, :1])
    for _ in range(_ROUNDS):
        sums = (total - count * by_position).sum(0)
        by_sentence = sums / counts.clamp(min=1)
        for n in range(1, _SENTENCES):
            by_sentence[n] = (sums[n] + _BORROWED * by_sentence[n - 1]) / (counts[n] + _BORROWED)
        by_position = _smoothed_mean((total - count * by_sentence).sum(1), count.sum(1), min_count)[:, None]
    return by_sentence + by_position


def _smoothed_mean(total: Tensor, count: Tensor, min_count: int) -> Tensor:
    """The mean at each position. Missing sightings, up to `min_count`, are filled with the mean nearby."""
    place = torch.arange(len(count), device=count.device)
    missing = (min_count - count).clamp(min=0)
    mean, log_count = total / count.clamp(min=1), count.log().T
    # In blocks, because a model can have thousands of positions and the weights are square.
    nearby = [
        (log_count - (block[:, None] - place).abs() / _REACH).softmax(-1) @ mean for block in place.split(512)
    ]
    return (total + missing * torch.cat(nearby)) / (count + missing)
