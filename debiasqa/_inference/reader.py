"""A loaded model with its plugins, on its device: what calibrates and answers."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from debiasqa._data.example import Example
from debiasqa._errors import DebiasQAError
from debiasqa._inference.answers import Answer, collect_answers
from debiasqa._inference.decoding import Spans, best_spans
from debiasqa._modeling.backbone import Backbone
from debiasqa._modeling.batching import Batch, collate, prediction_batches
from debiasqa._modeling.hooked import HookedModel
from debiasqa._modeling.pretrained import Pretrained
from debiasqa._modeling.tokens import Ints, Tokens
from debiasqa._modeling.windows import Windows, WindowShape, make_windows
from debiasqa._plugins.registry import Loaded
from debiasqa._plugins.stack import Stack, call, named_tensors
from debiasqa._progress import progress
from debiasqa._runs.settings import Settings
from debiasqa._training.runtime import Runtime

_log = logging.getLogger("debiasqa")

_TOKEN_BUDGET = {"cpu": 1536, "cuda": 32768}
"""Tokens in a prediction batch. A CPU is fastest while a batch's activations stay in its cache."""


class System:
    def __init__(self, pretrained: Pretrained, stack: Stack, settings: Settings, runtime: Runtime) -> None:
        self.pretrained, self.stack, self.runtime = pretrained, stack, runtime
        self._batch_limit = settings.micro_batch_size
        self._tokens = Tokens(pretrained.tokenizer)
        self._backbone = Backbone(pretrained.model)
        asked = WindowShape(settings.max_length, settings.advance, settings.max_question, settings.max_answer)
        self.shape = asked.fitted(self._backbone.max_positions, self._tokens.special_count)
        self.attach(stack)
        with runtime.computing():
            self.model = HookedModel(self._backbone, stack, runtime.encoder_mode).to(runtime.device)
        if runtime.compiled:
            self._backbone.compile_layers()

    def attach(self, stack: Stack) -> None:
        """Set new plugins up for this model."""
        stack.setup(self._backbone.info(self.shape.max_length), self._backbone.lacks())
        stack.to(self.runtime.device).eval()

    def adding(self, members: Sequence[Loaded]) -> System:
        """The same model under more inference plugins. This system stays as it is."""
        self.attach(Stack(members))
        extended = copy.copy(self)
        extended.stack = Stack([*self.stack.members, *members])
        return extended

    def windows(self, examples: Sequence[Example], *, cache: bool = True) -> Windows:
        windows = make_windows(examples, self._tokens, self.shape, cache=cache)
        if cut := windows.questions_cut:
            _log.warning("%d questions are longer than %d tokens and were cut.", cut, self.shape.max_question)
        return windows

    def training_windows(self, examples: Sequence[Example], epochs: int, seed: int) -> list[Windows]:
        """Each epoch's windows, after the `examples` hook. Changed examples are not cached."""
        changed = [self.stack.examples(examples, epoch, seed) for epoch in range(epochs)]
        first = self.windows(changed[0], cache=changed[0] is examples)
        return [
            first if these is changed[0] else make_windows(these, self._tokens, self.shape, cache=False)
            for these in changed
        ]

    def calibrate(self, member: Loaded, windows: Windows) -> None:
        """Run the pass that a plugin asked for, and hand it the totals."""
        totals: dict[str, Tensor] = {}
        with self._predicting():
            for _, batch in self._batches(windows, f"Calibrating {member.name}"):
                logits, ctx = self.model.encode(batch, "calibrate", self.stack)
                _add(totals, named_tensors(member, "calibrate", logits, ctx), member)
            shares = self.runtime.gather({name: total.cpu() for name, total in totals.items()})
            totals = {}
            for share in shares:
                _add(totals, {name: total.to(self.runtime.device) for name, total in share.items()}, member)
            call(member, "calibrated", totals=totals)

    def answer(
        self, windows: Windows, stacks: Sequence[Stack], *, n_best: int = 1, label: str | None = None
    ) -> list[list[Answer]]:
        """Each stack's answers, in the order of the examples. Logits are decoded as they come."""
        # Tokens can share their offsets, so more spans are kept than will be reported.
        n = 1 if n_best == 1 else 2 * n_best
        widths = [n, n, n, 1, 1]
        order, found = [torch.empty(0, dtype=torch.long)], [torch.empty(len(stacks), 0, sum(widths))]
        with self._predicting():
            for chosen, batch in self._batches(windows, label):
                logits = self.model.infer(batch, stacks)
                order.append(torch.from_numpy(chosen))
                found.append(torch.cat(best_spans(logits, batch.can_bound, self.shape.max_answer, n), dim=-1))
        table = torch.empty(len(stacks), len(windows), sum(widths))
        for rows, spans in self.runtime.gather(
            (torch.cat(order), torch.cat([f.cpu() for f in found], dim=1))
        ):
            table[:, rows] = spans
        if table.isnan().any() or table.isposinf().any():
            raise DebiasQAError(
                "The logits are not finite. Check the inference plugins' options, or try --precision fp32."
            )
        return [collect_answers(windows, Spans(*spans.split(widths, dim=-1)), n_best) for spans in table]

    @contextmanager
    def _predicting(self) -> Iterator[None]:
        self.model.eval()
        with self.runtime.computing(), torch.no_grad():
            yield

    def _batches(self, windows: Windows, label: str | None) -> Iterator[tuple[Ints, Batch]]:
        """This process's share of the windows. Together, the processes see each exactly once."""
        runtime = self.runtime
        batches = prediction_batches(windows.lengths, _TOKEN_BUDGET[runtime.device.type], self._batch_limit)
        with progress(label or "", len(windows), shown=runtime.is_main and label is not None) as advance:
            for start in range(0, len(batches), runtime.processes):
                together = batches[start : start + runtime.processes]
                if runtime.rank < len(together):
                    yield together[runtime.rank], runtime.move(collate(windows, together[runtime.rank]))
                advance(sum(map(len, together)), "")


def _add(totals: dict[str, Tensor], sums: Mapping[str, Tensor], member: Loaded) -> None:
    for name, value in sums.items():
        if name in totals and totals[name].shape != value.shape:
            raise DebiasQAError(
                f"Plugin '{member.name}' returned '{name}' from calibrate() in two shapes, "
                f"{list(value.shape)} and {list(totals[name].shape)}. Pad it to ModelInfo.max_positions."
            )
        totals[name] = value.double() + totals.get(name, 0)
