"""Devices, precision and processes."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from debiasqa._model.cpu_kernels import CpuKernels
from debiasqa._model.processes import Group, is_launched, join_group
from debiasqa._model.products import float32_products
from debiasqa._util.errors import DebiasQAError, is_out_of_memory
from debiasqa._util.global_settings import shared_override
from debiasqa._windows.batching import Array, Batch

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
    group: Group | None = None

    @classmethod
    def start(cls, device: str, precision: str, *, compiled: bool = False, join: bool = True) -> Runtime:
        """Choose the device and the precision. With `join`, also join the other processes of any launcher."""
        place = choose_device(device)
        if not (join and is_launched()):
            if place == torch.device("cuda"):  # Each thread has a current GPU of its own.
                place = torch.device("cuda", torch.cuda.current_device())
            return cls(place, _choose_precision(precision, place), compiled)
        if place.index is not None:
            raise DebiasQAError("A launcher gives each process its own GPU. Pass `device='cuda'`.")
        group = join_group(place.type == "cpu")
        state = group.state
        if place.type == "cuda":
            place = state.device
        if state.process_index > 0:  # Only the main process reports progress.
            logging.getLogger("debiasqa").setLevel(logging.ERROR)
        precision = _choose_precision(precision, place)
        return cls(place, precision, compiled, state.process_index, state.num_processes, group)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def wastes_bf16(self) -> bool:
        """Tell whether it computes in float32 on a processor that has bf16 instructions."""
        if self.device.type != "cpu" or self.precision != "fp32":
            return False
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))

    @property
    def dtype(self) -> torch.dtype:
        return _HALF.get(self.precision, torch.float32)

    @property
    def device_name(self) -> str:
        if self.is_cuda:
            return f"cuda ({torch.cuda.get_device_name(self.device)})"
        if self.device.type == "mps":
            return "mps"
        return f"cpu ({torch.cpu.get_capabilities().get('cpu_name')}, {torch.get_num_threads()} threads)"

    def move(self, batch: Batch[Array]) -> Batch[Tensor]:
        """Turn a batch of arrays into tensors on the device."""
        tensors = batch.map(torch.from_numpy)
        if self.is_cuda:
            return tensors.map(lambda tensor: tensor.pin_memory().to(self.device, non_blocking=True))
        if self.device.type == "mps":
            return tensors.map(lambda tensor: tensor.to(self.device))
        return tensors

    def gather(self, value: T) -> list[T]:
        """Return every process's value, by rank."""
        values = [value] * self.processes
        if self.processes > 1:
            torch.distributed.all_gather_object(values, value)
        return values

    def on_main(self, action: Callable[[], T]) -> T:
        """Run `action` in the main process alone. Every process gets its result, or its error."""
        if self.processes == 1:
            return action()
        outcome: T | DebiasQAError | None = None
        if self.is_main:
            try:
                outcome = action()
            except DebiasQAError as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, DebiasQAError):
            raise outcome
        return outcome  # type: ignore[return-value]

    @contextmanager
    def encoder_mode(self) -> Iterator[None]:
        """Turn on any mixed precision, and on a CPU the fastest kernels."""
        with ExitStack() as modes:
            if self.precision in _HALF:
                modes.enter_context(torch.autocast(self.device.type, self.dtype))
            if self.device.type == "cpu" and self.precision != "fp16" and not self.compiled:
                modes.enter_context(CpuKernels())
            yield

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Surround all work on the device: make it current, choose its kernels, explain a lack of memory."""
        try:
            with ExitStack() as modes:
                if self.is_cuda:
                    modes.enter_context(torch.cuda.device(self.device))
                    modes.enter_context(without_cudnn_attention())
                    modes.enter_context(float32_products("cuda" if self.precision == "fp32" else "cuda tf32"))
                elif self.device.type == "cpu":
                    modes.enter_context(float32_products("cpu"))
                # The host program may have turned on mixed precision of its own.
                if self.device.type != "meta" and torch.is_autocast_enabled(self.device.type):
                    modes.enter_context(torch.autocast(self.device.type, enabled=False))
                yield
        except BaseException as error:
            if self.group:
                self.group.in_step = False
            if not is_out_of_memory(error):
                raise
            raise DebiasQAError(
                f"The {self.device.type} device ran out of memory. Pass a smaller `micro_batch_size`. "
                "Gradients then accumulate, so the batch size stays, and `resume=True` accepts the change. "
                "A lower `max_length` or a smaller model also helps, and other programs may hold memory."
            ) from error


@shared_override
def without_cudnn_attention() -> Iterator[None]:
    """Turn off cuDNN's attention, which builds a slow plan for each new shape of batch."""
    enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    yield
    torch.backends.cuda.enable_cudnn_sdp(enabled)


def choose_device(name: str) -> torch.device:
    """Return the device that a `device` setting names, or say why it cannot be used."""
    if not re.fullmatch(r"auto|cpu|mps(:0)?|cuda(:(0|[1-9]\d?))?", name):
        raise DebiasQAError(f"`device` cannot be '{name}'. Choose auto, cpu, cuda, cuda:N or mps.")
    if name == "auto":
        wants_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() == "true"
        return torch.device("cpu" if wants_cpu or not torch.cuda.is_available() else "cuda")
    device = torch.device(name.replace("mps:0", "mps"))
    if device.type == "cuda" and not torch.cuda.is_available():
        cause = "no GPU was found" if torch.version.cuda else "this build of torch has no CUDA support"
        raise DebiasQAError(f"`device='{name}'` needs a CUDA GPU, but {cause}. Pass `device='cpu'`.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise DebiasQAError("`device='mps'` needs an Apple GPU, but none was found. Pass `device='cpu'`.")
    if device.index is not None and device.index >= torch.cuda.device_count():
        raise DebiasQAError(f"There is no {name}: the last GPU is cuda:{torch.cuda.device_count() - 1}.")
    return device


def _choose_precision(name: str, device: torch.device) -> str:
    """Return the precision that a `precision` setting stands for on this device."""
    if name == "tf32" and device.type != "cuda":
        return "fp32"
    if name != "auto":
        return name
    from_launcher = os.environ.get("ACCELERATE_MIXED_PRECISION", "")
    if from_launcher in _HALF:
        return from_launcher
    if device.type != "cuda":
        return "fp32"
    with torch.cuda.device(device):
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
