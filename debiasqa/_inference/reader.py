"""A model on its device, reading questions under any plugins."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from debiasqa._errors import DebiasQAError, clipped
from debiasqa._inference.answers import Answer, best_answer
from debiasqa._inference.decoding import Spans, span_scores
from debiasqa._inference.logits import TOKEN_BUDGET, read
from debiasqa._modeling.backbone import Backbone
from debiasqa._modeling.batching import Array, Batch, collate, prediction_batches
from debiasqa._modeling.hooked import encode, infer
from debiasqa._modeling.pretrained import Pretrained
from debiasqa._modeling.tokens import Tokens
from debiasqa._modeling.windows import Windower, Windows, WindowShape
from debiasqa._plugins.registry import Loaded
from debiasqa._plugins.stack import Stack, call, named_tensors, names
from debiasqa._progress import progress
from debiasqa._training.runtime import Runtime


@dataclass(frozen=True)
class Reader:
    """It keeps nothing of a call, so threads can share it."""

    backbone: Backbone
    windower: Windower
    runtime: Runtime
    batch_limit: int | None = None

    @classmethod
    def of(
        cls, pretrained: Pretrained, shape: WindowShape, runtime: Runtime, batch_limit: int | None = None
    ) -> Reader:
        backbone, tokens = Backbone(pretrained.model, runtime.encoder_mode), Tokens(pretrained.tokenizer)
        windower = Windower(tokens, shape.fitted(backbone.max_positions, tokens.special_count))
        with runtime.computing():
            backbone.to(runtime.device).eval()
        if runtime.compiled:
            backbone.compile_layers()
        return cls(backbone, windower, runtime, batch_limit)

    def attach(self, stack: Stack) -> None:
        """Set new plugins up for this model."""
        with self.runtime.computing():
            stack.setup(self.backbone.info(self.windower.shape.max_length), self.backbone.lacks())
            stack.to(self.runtime.device).eval()

    def calibrate(self, stack: Stack, member: Loaded, windows: Windows) -> None:
        """Run the pass that a plugin asked for, and hand it the totals."""
        runtime = self.runtime
        totals: dict[str, Tensor] = {}
        batches = prediction_batches(windows.lengths, TOKEN_BUDGET[runtime.device.type], self.batch_limit)
        batches = batches[runtime.rank :: runtime.processes]
        label = f"Calibrating {member.name}" if runtime.is_main else None
        with runtime.computing(), torch.no_grad():
            with progress(label, sum(map(len, batches))) as advance:
                for rows in batches:
                    logits, ctx = encode(
                        self.backbone, stack, runtime.move(collate(windows, rows)), "calibrate"
                    )
                    _add(totals, named_tensors(member, "calibrate", logits, ctx), member)
                    advance(len(rows), "")
            shares = runtime.gather({name: total.cpu() for name, total in totals.items()})
            totals = {}
            for share in shares:
                _add(totals, {name: total.to(runtime.device) for name, total in share.items()}, member)
            call(member, "calibrated", totals=totals)

    def logits(self, stacks: Sequence[Stack], batch: Batch[Array]) -> Array:
        """[stacks, windows, 2, tokens]"""
        with self.runtime.computing(), torch.no_grad():
            logits: Array = infer(self.backbone, stacks, self.runtime.move(batch)).cpu().numpy()
        logits = np.where(batch.can_bound[:, None] | (np.arange(logits.shape[-1]) == 0), logits, -np.inf)
        if faulty := [stack for stack, own in zip(stacks, logits, strict=True) if not (own < np.inf).all()]:
            raise _not_finite("The logits are not finite", faulty)
        return logits

    def answer(
        self, windows: Windows, stacks: Sequence[Stack], *, n_best: int = 1, label: str | None = None
    ) -> list[list[Answer]]:
        """Each stack's answers, in the order of the examples. The processes share the examples."""
        runtime = self.runtime
        readings = read(
            windows,
            partial(self.logits, stacks),
            device=runtime.device.type,
            batch_limit=self.batch_limit,
            share=slice(runtime.rank, None, runtime.processes),
            label=label if runtime.is_main else None,
        )
        max_answer = self.windower.shape.max_answer
        mine = {
            r.number: list(_answers(span_scores(windows, r, max_answer), stacks, n_best)) for r in readings
        }
        found = {number: answers for share in runtime.gather(mine) for number, answers in share.items()}
        return [[found[number][i] for number in range(len(found))] for i in range(len(stacks))]


def _answers(spans: Spans, stacks: Sequence[Stack], n_best: int) -> Iterator[Answer]:
    for number, stack in enumerate(stacks):
        answer = best_answer(spans.of(number), n_best)
        if answer.start is None and spans.null[number] == -np.inf:
            raise _not_finite(f"Every answer to question {clipped(answer.id)} has the logit -inf", [stack])
        yield answer


def _not_finite(fault: str, stacks: Sequence[Stack]) -> DebiasQAError:
    if suspects := min((stack.inference for stack in stacks), key=len):
        return DebiasQAError(
            f"{fault}. Check plugin {names(suspects)} and its options, or try --precision fp32."
        )
    return DebiasQAError(
        f"{fault}. The model itself is at fault: train it with a lower --lr, or try --precision fp32."
    )


def _add(totals: dict[str, Tensor], sums: Mapping[str, Tensor], member: Loaded) -> None:
    for name, value in sums.items():
        if name in totals and totals[name].shape != value.shape:
            raise DebiasQAError(
                f"Plugin '{member.name}' returned '{name}' from calibrate() in two shapes, "
                f"{list(value.shape)} and {list(totals[name].shape)}. Pad it to ModelInfo.max_positions."
            )
        totals[name] = value.double() + totals.get(name, 0)
