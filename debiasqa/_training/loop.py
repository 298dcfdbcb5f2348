"""The training loop."""

from __future__ import annotations

import inspect
import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from accelerate.utils import set_seed
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from debiasqa._inference.reader import System
from debiasqa._modeling.batching import collate, pieces, training_batches
from debiasqa._modeling.prior import AnswerPrior
from debiasqa._modeling.tokens import Ints
from debiasqa._modeling.windows import Windows
from debiasqa._progress import progress
from debiasqa._runs.settings import RunSettings
from debiasqa._training.checkpoints import Checkpoints, TrainingState
from debiasqa._training.interrupts import deferred_interrupts
from debiasqa._training.losses import LossLog
from debiasqa._training.runtime import Runtime

_CUDA_STEPS_UNWATCHED = 25
"""Reading a loss makes the host wait for the GPU, so it is done once in this many steps."""


def train(
    system: System, epochs: Sequence[Windows], settings: RunSettings, checkpoints: Checkpoints
) -> TrainingState:
    """Train on each epoch's windows in turn, from the last checkpoint if there is one.

    Data order, learning rate and random state all follow from the seed and the step's number, so a
    checkpoint need not hold them.
    """
    began = saved_at = time.perf_counter()
    model, runtime = system.model.train(), system.runtime
    priors = [AnswerPrior(windows).to(runtime.device) for windows in epochs]
    optimizer = _optimizer(model, settings)
    scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
    state = checkpoints.load(model, optimizer, scaler)
    began -= state.seconds
    module: nn.Module = model
    if runtime.processes > 1:
        module = _replicated(model)

    plan = [
        (epoch, batch)
        for epoch, windows in enumerate(epochs)
        for batch in training_batches(windows.lengths, settings.batch_size, settings.seed, epoch)
    ]
    losses = LossLog(state.loss_sums)
    total, done = sum(map(len, epochs)), sum(len(batch) for _, batch in plan[: state.step])
    with (
        runtime.computing(),
        deferred_interrupts() as interrupts,
        progress("Training", total, done=done, shown=runtime.is_main) as advance,
    ):
        for epoch, batch in plan[state.step :]:
            for group in optimizer.param_groups:
                group["lr"] = settings.lr * schedule(state.step, len(plan), settings.warmup)
            model.prior = priors[epoch]
            terms = _accumulate(module, epochs[epoch], batch, state.step, settings, scaler, runtime)
            scaler.unscale_(optimizer)
            norm = nn.utils.clip_grad_norm_(model.parameters(), settings.max_grad_norm, foreach=True)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            state.step += 1
            # In fp16 an overflowing gradient is routine: the scaler skips that step.
            losses.record(state.step, epoch, len(batch), terms, None if scaler.is_enabled() else norm)

            due = state.step % (settings.checkpoint_steps or len(plan)) == 0 or state.step == len(plan)
            if runtime.is_cuda and not due and state.step % _CUDA_STEPS_UNWATCHED:
                continue
            advance(*losses.settle(runtime))
            overdue = time.perf_counter() - saved_at > 60 * settings.checkpoint_minutes
            stop, overdue = np.any(runtime.gather((bool(interrupts), overdue)), axis=0)
            state.seconds = time.perf_counter() - began
            if due or overdue or stop:
                runtime.on_main(lambda: checkpoints.save(model, optimizer, scaler, state))
                saved_at = time.perf_counter()
            if stop:
                raise KeyboardInterrupt(f"Stopped and saved after step {state.step} of {len(plan)}.")
    return state


def schedule(step: int, steps: int, warmup: float) -> float:
    """The learning rate's factor: up in a line from 0 over the `warmup` share, then down in a line to 0."""
    rising = math.ceil(warmup * steps)
    return step / rising if step < rising else (steps - step) / (steps - rising)


def _replicated(model: nn.Module) -> nn.Module:
    """Each process keeps its own buffers. Older releases of torch have another name for that."""
    renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    own_buffers: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
    return DistributedDataParallel(model, gradient_as_bucket_view=True, **own_buffers)


def _optimizer(model: nn.Module, settings: RunSettings) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=settings.lr, eps=1e-8, fused=True)


def _accumulate(
    module: nn.Module,
    windows: Windows,
    batch: Ints,
    step: int,
    settings: RunSettings,
    scaler: torch.amp.GradScaler,
    runtime: Runtime,
) -> dict[str, Tensor]:
    """Find the gradient of the batch's mean loss. Returns this process's part of each term's mean."""
    mine = batch[runtime.rank :: runtime.processes]
    parts = [(part, len(part) / len(batch)) for part in pieces(mine, settings.micro_batch_size or len(batch))]
    # A process left without a window must still join the others' backward pass.
    parts = parts or [(batch[:1], 0.0)]
    means: dict[str, Tensor] = {}
    for number, (part, weight) in enumerate(parts, 1):
        seeds = np.random.SeedSequence([settings.seed, step, runtime.rank, number]).generate_state(2)
        set_seed(int(seeds[0]))
        more_to_come = isinstance(module, DistributedDataParallel) and number < len(parts)
        with module.no_sync() if more_to_come else nullcontext():  # type: ignore[operator]
            terms = module(runtime.move(collate(windows, part)), int(seeds[1]))
            # DDP averages the processes' gradients, where their sum is wanted.
            scaler.scale(torch.stack(list(terms.values())).sum() * (weight * runtime.processes)).backward()
        for name, term in terms.items():
            means[name] = term.detach() * weight + means.get(name, 0)
    return means
