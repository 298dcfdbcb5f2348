"""The training loop."""

from __future__ import annotations

import inspect
import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from debiasqa._model.forward import TrainingForward
from debiasqa._model.prior import AnswerPrior
from debiasqa._model.runtime import Runtime
from debiasqa._model.seeds import set_seed
from debiasqa._plugins.stack import names
from debiasqa._store.settings import RunSettings
from debiasqa._training.interrupts import deferred_interrupts
from debiasqa._training.losses import LossLog, check_finite
from debiasqa._training.resume import ResumeState, TrainingState
from debiasqa._training.trackers import Track
from debiasqa._training.validation import Validation
from debiasqa._util.errors import DebiasQAError, first_line, is_out_of_memory
from debiasqa._util.progress import progress
from debiasqa._windows.batching import collate, pieces, training_batches
from debiasqa._windows.tokens import Ints
from debiasqa._windows.windows import Windows

_CUDA_STEPS_UNWATCHED = 25
"""Reading a loss makes the host wait for the GPU, so it is done once in this many steps."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a run that the loop reads."""

    batch_size: int
    micro_batch_size: int | None
    lr: float
    warmup: float
    weight_decay: float
    max_grad_norm: float
    seed: int
    checkpoint_minutes: float
    checkpoint_steps: int | None


def recipe_of(settings: RunSettings) -> Recipe:
    return Recipe(**{field.name: getattr(settings, field.name) for field in fields(Recipe)})


class Trainer:
    """Data order, learning rate and random state follow from the seed and the step, and are not saved."""

    def __init__(self, model: TrainingForward, recipe: Recipe, runtime: Runtime) -> None:
        self._model, self._recipe, self._runtime = model, recipe, runtime
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in trained if p.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._trained = trained
        self._optimizer = torch.optim.AdamW(groups, lr=recipe.lr, eps=1e-8, fused=True)
        self._scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")

    def train(
        self,
        epochs: Sequence[Windows],
        checkpoints: ResumeState,
        validation: Validation | None = None,
        track: Track = lambda *_: None,
    ) -> tuple[TrainingState, list[dict[str, float]]]:
        """Train on each epoch's windows in turn, from the last checkpoint if there is one.

        With `validation`, the model ends at its best step. Also returns each epoch's mean loss terms.
        """
        began = saved_at = time.perf_counter()
        model, recipe, runtime = self._model.train(), self._recipe, self._runtime
        plan = [
            (epoch, batch)
            for epoch, windows in enumerate(epochs)
            for batch in training_batches(windows.lengths, recipe.batch_size, recipe.seed, epoch)
        ]
        with runtime.computing(), deferred_interrupts() as interrupts:
            priors = [AnswerPrior(windows).to(runtime.device) for windows in epochs]
            state = checkpoints.load(model, self._optimizer, self._scaler)
            began -= state.seconds
            module = _replicated(model) if runtime.processes > 1 else model
            losses = LossLog(state.loss_sums, track)
            if validation and validation.from_the_start and not state.step:
                validation.run(model, state, track)
            done = sum(len(batch) for _, batch in plan[: state.step])
            with progress(
                "Training" if runtime.is_main else None, sum(map(len, epochs)), done=done
            ) as advance:
                for epoch, batch in plan[state.step :]:
                    if validation and validation.is_stalled(state):
                        break
                    terms = self._accumulate(module, epochs[epoch], priors[epoch], batch, state.step)
                    norm = self._update(recipe.lr * schedule(state.step, len(plan), recipe.warmup))
                    model.stack.step(distributed=runtime.processes > 1)
                    state.step += 1
                    losses.record(state.step, epoch, len(batch), terms, norm)

                    due = _is_due(state.step, recipe.checkpoint_steps, len(plan))
                    validates = validation is not None and _is_due(state.step, validation.every, len(plan))
                    if runtime.is_cuda and not (due or validates) and state.step % _CUDA_STEPS_UNWATCHED:
                        continue
                    advance(*losses.settle(runtime))
                    if validation and validates:
                        validation.run(model, state, track)
                        due = due or validation.is_stalled(state)
                    overdue = time.perf_counter() - saved_at > 60 * recipe.checkpoint_minutes
                    state.seconds = time.perf_counter() - began
                    if any(runtime.gather(due or overdue or bool(interrupts.received))):
                        self._save(checkpoints, state)
                        saved_at = time.perf_counter()
                        if any(runtime.gather(interrupts.pass_on())):
                            raise KeyboardInterrupt(
                                f"Stopped and saved after step {state.step} of {len(plan)}."
                            )
        model.eval()
        if state.best:
            model.load_state_dict(state.best)
        seen = np.bincount(
            [epoch for epoch, _ in plan[: state.step]], [len(batch) for _, batch in plan[: state.step]]
        )
        return state, [
            {name: total / n for name, total in sums.items()}
            for n, sums in zip(seen.tolist(), state.loss_sums, strict=True)
        ]

    def _save(self, checkpoints: ResumeState, state: TrainingState) -> None:
        norm = nn.utils.get_total_norm(
            [parameter.detach() for parameter in self._model.backbone.parameters()]
        )
        check_finite(state.step, {"norm of the weights": float(norm)})
        self._runtime.on_main(lambda: checkpoints.save(self._model, self._optimizer, self._scaler, state))

    def _accumulate(
        self, module: nn.Module, windows: Windows, prior: AnswerPrior, batch: Ints, step: int
    ) -> dict[str, Tensor]:
        """Find the gradient of the batch's mean loss. Returns this process's part of each term's mean."""
        recipe, runtime = self._recipe, self._runtime
        mine = batch[runtime.rank :: runtime.processes]
        parts = [
            (part, len(part) / len(batch)) for part in pieces(mine, recipe.micro_batch_size or len(batch))
        ]
        # A process left without a window must still join the others' backward pass.
        parts = parts or [(batch[:1], 0.0)]
        means: dict[str, Tensor] = {}
        for number, (part, weight) in enumerate(parts, 1):
            seeds = np.random.SeedSequence([recipe.seed, step, runtime.rank, number]).generate_state(2)
            set_seed(int(seeds[0]), runtime.device)
            more_to_come = isinstance(module, DistributedDataParallel) and number < len(parts)
            with module.no_sync() if more_to_come else nullcontext():  # type: ignore[operator]
                terms = module(runtime.move(collate(windows, part)), prior, int(seeds[1]))
                # DDP averages the processes' gradients, where their sum is wanted.
                self._backward(torch.stack(list(terms.values())).sum() * (weight * runtime.processes))
            for name, term in terms.items():
                means[name] = term.detach() * weight + means.get(name, 0)
        if not len(mine):
            for totals in self._model.stack.totals.values():
                totals.update({name: torch.zeros_like(total) for name, total in totals.items()})
        return means

    def _backward(self, loss: Tensor) -> None:
        try:
            self._scaler.scale(loss).backward()
        except RuntimeError as error:
            suspects = [member for member in self._model.stack.members if member.role.trains]
            if is_out_of_memory(error) or not suspects:
                raise
            raise DebiasQAError(
                f"The backward pass failed ({first_line(error)}). "
                f"Test plugin {names(suspects)} with `debiasqa plugins check`."
            ) from error

    def _update(self, lr: float) -> Tensor | None:
        """Take a step. Returns the gradient's norm, except in fp16, where the scaler skips an overflow."""
        for group in self._optimizer.param_groups:
            group["lr"] = lr
        self._scaler.unscale_(self._optimizer)
        norm = nn.utils.clip_grad_norm_(self._trained, self._recipe.max_grad_norm)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        return None if self._scaler.is_enabled() else norm


def _is_due(step: int, every: int | None, last: int) -> bool:
    return step == last or step % (every or last) == 0


def schedule(step: int, steps: int, warmup: float) -> float:
    """The learning rate's factor: up in a line from 0 over the `warmup` share, then down in a line to 0."""
    rising = math.ceil(warmup * steps)
    return step / rising if step < rising else (steps - step) / (steps - rising)


def _replicated(model: nn.Module) -> nn.Module:
    """Each process keeps its own buffers. Older releases of torch have another name for that."""
    renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    own_buffers: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
    return DistributedDataParallel(model, gradient_as_bucket_view=True, **own_buffers)
