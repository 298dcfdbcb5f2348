"""Devices, precision and processes."""

from __future__ import annotations

import atexit
import gc
import importlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object, send_to_device

from debiasqa._errors import DebiasQAError
from debiasqa._modeling.batching import Batch
from debiasqa._modeling.cpu_kernels import CpuKernels

T = TypeVar("T")

_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    """Where and how this process computes.

    It uses accelerate's parts and not its `Accelerator`, which fixes one device and precision for the
    life of a process and would lower the precision of the plugins too.
    """

    device: torch.device
    precision: str
    compiled: bool = False
    rank: int = 0
    processes: int = 1

    @classmethod
    def start(cls, device: str, precision: str, *, compiled: bool = False, join: bool = True) -> Runtime:
        """With `join`, work together with the other processes of a launcher, if one started us."""
        chosen = _choose_device(device)
        rank, processes = 0, 1
        if join and int(os.environ.get("WORLD_SIZE", "1")) > 1 and "RANK" in os.environ:
            if chosen.index is not None:
                raise DebiasQAError("A launcher gives each process its own GPU. Pass --device cuda.")
            state = _join_processes(chosen)
            chosen = state.device if chosen.type == "cuda" else chosen
            rank, processes = state.process_index, state.num_processes
            if rank:
                logging.getLogger("debiasqa").setLevel(logging.ERROR)
        return cls(chosen, _choose_precision(precision, chosen), compiled, rank, processes)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def device_name(self) -> str:
        if self.is_cuda:
            return f"cuda ({torch.cuda.get_device_name(self.device)})"
        return f"cpu ({torch.cpu.get_capabilities().get('cpu_name')}, {torch.get_num_threads()} threads)"

    def move(self, batch: Batch) -> Batch:
        if self.is_cuda:
            batch = Batch(*(tensor.pin_memory() for tensor in batch))
        moved: Batch = send_to_device(batch, self.device, non_blocking=True)
        return moved

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        return list(gather_object([value])) if self.processes > 1 else [value]

    def on_main(self, action: Callable[[], T]) -> T:
        """Have the main process act for all. Each gets its result, or its error."""
        if self.processes == 1:
            return action()
        outcome: T | DebiasQAError | None = None
        try:
            outcome = action() if self.is_main else None
        except DebiasQAError as error:
            outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, DebiasQAError):
            raise outcome
        return outcome  # type: ignore[return-value]

    @contextmanager
    def encoder_mode(self) -> Iterator[None]:
        """Mixed precision if asked for, and otherwise the fastest float32 kernels."""
        with ExitStack() as modes:
            if self.precision in _HALF:
                modes.enter_context(torch.autocast(self.device.type, _HALF[self.precision]))
            elif self.device.type == "cpu" and not self.compiled:
                modes.enter_context(CpuKernels())
            yield

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Surround long work: allow TF32 on CUDA, and explain a lack of memory."""
        before = torch.backends.cuda.matmul.fp32_precision
        if self.is_cuda:
            torch.backends.cuda.matmul.fp32_precision = "tf32"
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not isinstance(error, torch.OutOfMemoryError | MemoryError) and "can't allocate" not in str(
                error
            ):
                raise
            raise DebiasQAError(
                f"The {self.device.type} device ran out of memory. Pass a smaller --micro-batch-size. "
                "Gradients then accumulate, so the batch size stays, and --resume accepts the change. "
                "A lower --max-length or a smaller model also helps."
            ) from error
        finally:
            if self.is_cuda:
                torch.backends.cuda.matmul.fp32_precision = before


def _join_processes(device: torch.device) -> PartialState:
    """Join the launcher's process group until exit.

    Nothing may refer to the group by then, or its threads outlive it. One that frees a tensor while
    Python shuts down aborts the process, and the launcher reports a finished run as failed.
    """
    # This module keeps the current group in its default arguments, so it must load before there is one.
    # transformers would import it later, with the first model.
    importlib.import_module("torch.distributed.nn")
    state = PartialState(cpu=device.type == "cpu")

    @atexit.register
    def leave() -> None:
        gc.collect()  # An error's traceback can keep DistributedDataParallel, and so the group, in a cycle.
        state.destroy_process_group()

    return state


def _choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", name):
        raise DebiasQAError(f"--device cannot be '{name}'. Choose auto, cpu, cuda or cuda:N.")
    if name == "auto":
        wanted = os.environ.get("ACCELERATE_USE_CPU", "").lower() != "true"
        return torch.device("cuda" if wanted and torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        cause = "no GPU was found" if torch.version.cuda else "this build of torch has no CUDA support"
        raise DebiasQAError(f"--device {name} needs a CUDA GPU, but {cause}. Pass --device cpu.")
    if device.index is not None and device.index >= torch.cuda.device_count():
        raise DebiasQAError(f"There is no {name}: the last GPU is cuda:{torch.cuda.device_count() - 1}.")
    return device


def _choose_precision(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    if (launched := os.environ.get("ACCELERATE_MIXED_PRECISION")) in _HALF:
        return str(launched)
    if device.type != "cuda":
        return "fp32"
    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
