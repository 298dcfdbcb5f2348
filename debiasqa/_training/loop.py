"""The training loop."""

from __future__ import annotations

import inspect
import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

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


class _Step(NamedTuple):
    """One optimizer step: its epoch, and the rows of that epoch's windows that make its batch."""

    epoch: int
    rows: Ints


class Trainer:
    """The optimizer and the loop. `_model/forward.py` computes each batch's loss, and calls the hooks.

    The order of the data, the learning rate and the random state all follow from the seed and the step,
    so a checkpoint need not hold them.
    """

    def __init__(self, model: TrainingForward, settings: RunSettings, runtime: Runtime) -> None:
        self._model = model
        self._settings = settings
        self._runtime = runtime
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in self._parameters if p.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(groups, lr=settings.lr, eps=1e-8, fused=True)
        self._scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")

    def train(
        self,
        epochs: Sequence[Windows],
        resume_state: ResumeState,
        validation: Validation | None = None,
        track: Track = lambda figures, step: None,
    ) -> tuple[TrainingState, list[dict[str, float]]]:
        """Train on each epoch's windows in turn, from the last checkpoint if there is one.

        With `validation`, the model ends at its best step. Return the last state, and each epoch's mean of
        each loss term.
        """
        began = saved_at = time.perf_counter()
        model, settings, runtime = self._model, self._settings, self._runtime
        model.train()
        plan = [
            _Step(epoch, rows)
            for epoch, windows in enumerate(epochs)
            for rows in training_batches(windows.lengths, settings.batch_size, settings.seed, epoch)
        ]
        with runtime.computing(), deferred_interrupts() as interrupts:
            priors = [AnswerPrior(windows).to(runtime.device) for windows in epochs]
            state = resume_state.load(model, self._optimizer, self._scaler)
            began -= state.seconds
            module = _replicated(model) if runtime.processes > 1 else model
            losses = LossLog(state.loss_sums, track)
            if validation and validation.from_the_start and state.step == 0:
                validation.run(model, state, track)

            label = "Training" if runtime.is_main else None
            windows_done = sum(len(step.rows) for step in plan[: state.step])
            with progress(label, sum(map(len, epochs)), done=windows_done) as advance:
                for epoch, rows in plan[state.step :]:
                    if validation and validation.is_stalled(state):
                        break
                    terms = self._accumulate(module, epochs[epoch], priors[epoch], rows, state.step)
                    norm = self._update(settings.lr * schedule(state.step, len(plan), settings.warmup))
                    model.stack.step(distributed=runtime.processes > 1)
                    state.step += 1
                    losses.record(state.step, epoch, len(rows), terms, norm)

                    saves = _is_due(state.step, settings.checkpoint_steps, len(plan))
                    validates = validation is not None and _is_due(state.step, validation.every, len(plan))
                    reads_losses = not runtime.is_cuda or state.step % _CUDA_STEPS_UNWATCHED == 0
                    if not (saves or validates or reads_losses):
                        continue
                    windows_read, recent_losses = losses.settle(runtime)
                    advance(windows_read, recent_losses)
                    if validation and validates:
                        validation.run(model, state, track)
                        saves = saves or validation.is_stalled(state)

                    state.seconds = time.perf_counter() - began
                    is_overdue = time.perf_counter() - saved_at > 60 * settings.checkpoint_minutes
                    if any(runtime.gather(saves or is_overdue or bool(interrupts.received))):
                        self._save(resume_state, state)
                        saved_at = time.perf_counter()
                        if any(runtime.gather(interrupts.pass_on())):
                            raise KeyboardInterrupt(
                                f"Stopped and saved after step {state.step} of {len(plan)}."
                            )
        model.eval()
        if state.best:
            model.load_state_dict(state.best)
        return state, _mean_losses(state.loss_sums, plan[: state.step])

    def _save(self, resume_state: ResumeState, state: TrainingState) -> None:
        """Write a checkpoint, unless the weights have overflowed, which would ruin the last good one."""
        weights = [parameter.detach() for parameter in self._model.backbone.parameters()]
        check_finite(state.step, {"norm of the weights": float(nn.utils.get_total_norm(weights))})
        self._runtime.on_main(lambda: resume_state.save(self._model, self._optimizer, self._scaler, state))

    def _accumulate(
        self, module: nn.Module, windows: Windows, prior: AnswerPrior, rows: Ints, step: int
    ) -> dict[str, Tensor]:
        """Find the gradient of the batch's mean loss. Return this process's part of each term's mean."""
        settings, runtime = self._settings, self._runtime
        own_rows = rows[runtime.rank :: runtime.processes]
        size = settings.micro_batch_size or len(rows)
        micro_batches = [(part, len(part) / len(rows)) for part in pieces(own_rows, size)]
        if not micro_batches:
            # A process left without a window must still join the others' backward pass.
            micro_batches = [(rows[:1], 0.0)]

        means: dict[str, Tensor] = {}
        for number, (part, weight) in enumerate(micro_batches, 1):
            seeds = np.random.SeedSequence([settings.seed, step, runtime.rank, number])
            global_seed, plugin_seed = seeds.generate_state(2).tolist()
            set_seed(global_seed, runtime.device)
            with _syncing(module, is_last=number == len(micro_batches)):
                terms = module(runtime.move(collate(windows, part)), prior, plugin_seed)
                loss = torch.stack(list(terms.values())).sum()
                # DDP averages the processes' gradients, where their sum is wanted.
                self._backward(loss * (weight * runtime.processes))
            for name, term in terms.items():
                means[name] = term.detach() * weight + means.get(name, 0)

        if len(own_rows) == 0:  # The borrowed window must not count in the plugins' totals either.
            for totals in self._model.stack.totals.values():
                totals.update({name: torch.zeros_like(total) for name, total in totals.items()})
        return means

    def _backward(self, loss: Tensor) -> None:
        """Run the backward pass. If it fails, point to the plugins that took part in the loss."""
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
        """Take a step. Return the gradient's norm, except in fp16, where the scaler skips an overflow."""
        for group in self._optimizer.param_groups:
            group["lr"] = lr
        self._scaler.unscale_(self._optimizer)
        norm = nn.utils.clip_grad_norm_(self._parameters, self._settings.max_grad_norm)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        return None if self._scaler.is_enabled() else norm


def schedule(step: int, steps: int, warmup: float) -> float:
    """Return the learning rate's factor. It rises from 0 to 1 over the `warmup` share, then falls to 0."""
    rising = math.ceil(warmup * steps)
    if step < rising:
        return step / rising
    return (steps - step) / (steps - rising)


def _is_due(step: int, every: int | None, last: int) -> bool:
    """Tell whether this is the last step, or one of those that `every` names."""
    return step == last or (every is not None and step % every == 0)


def _mean_losses(sums_by_epoch: Sequence[dict[str, float]], taken: Sequence[_Step]) -> list[dict[str, float]]:
    """Divide each epoch's sums by the number of windows that it trained on."""
    windows: Counter[int] = Counter()
    for step in taken:
        windows[step.epoch] += len(step.rows)
    return [
        {name: total / windows[epoch] for name, total in sums.items()}
        for epoch, sums in enumerate(sums_by_epoch)
    ]


def _syncing(module: nn.Module, *, is_last: bool) -> AbstractContextManager[object]:
    """Have the processes exchange gradients only after a batch's last micro-batch."""
    if isinstance(module, DistributedDataParallel) and not is_last:
        return module.no_sync()
    return nullcontext()


def _replicated(model: nn.Module) -> nn.Module:
    """Wrap the model for several processes, each of which keeps its own buffers."""
    # Older releases of torch have another name for this argument.
    has_new_name = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    own_buffers: dict[str, Any] = {"forward_sync_buffers" if has_new_name else "broadcast_buffers": False}
    return DistributedDataParallel(model, gradient_as_bucket_view=True, **own_buffers)
