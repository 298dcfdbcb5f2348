"""A torch model on its device, reading under any plugins."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from debiasqa._model.backbone import Backbone, under_the_head
from debiasqa._model.forward import encode, infer, views
from debiasqa._model.pretrained import Pretrained
from debiasqa._model.runtime import Runtime
from debiasqa._plugins.registry import LoadedPlugin
from debiasqa._plugins.stack import PluginStack, call, named_tensors, names
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.progress import progress
from debiasqa._windows.batching import Array, Batch, collate, prediction_batches
from debiasqa._windows.logits import TOKEN_BUDGET
from debiasqa._windows.network import Network, T
from debiasqa._windows.tokens import Tokens
from debiasqa._windows.views import are_reorderings
from debiasqa._windows.windows import Windower, Windows, WindowShape


@dataclass(frozen=True, kw_only=True)
class TorchNetwork(Network[PluginStack]):
    """A network whose logits come from torch. It can take any plugins, and can be trained."""

    pretrained: Pretrained
    backbone: Backbone
    runtime: Runtime

    @classmethod
    def of(
        cls, pretrained: Pretrained, shape: WindowShape, runtime: Runtime, batch_limit: int | None = None
    ) -> TorchNetwork:
        """Put a model on the runtime's device, and fit the windows to what it can read."""
        backbone = Backbone(pretrained.model, runtime.encoder_mode)
        tokens = Tokens.of(pretrained.tokenizer)
        windower = Windower(tokens, shape.fitted(backbone.max_positions, tokens.special_count))
        with runtime.computing():
            backbone.to(runtime.device).eval()
        if runtime.compiled:
            backbone.compile_layers()
        # Compiling is not safe in threads, and a limit on the batch says that memory is short.
        uses_threads = runtime.is_cuda and not runtime.compiled and not batch_limit
        return cls(
            windower=windower,
            max_positions=backbone.max_positions,
            architecture=pretrained.model.config.model_type,
            revision=pretrained.revision,
            precision=runtime.precision,
            device=runtime.device.type,
            batch_limit=batch_limit,
            threads=2 if uses_threads else 0,
            pretrained=pretrained,
            backbone=backbone,
            runtime=runtime,
        )

    @property
    def process(self) -> tuple[int, int]:
        return self.runtime.rank, self.runtime.processes

    def gather(self, value: T) -> list[T]:
        return self.runtime.gather(value)

    def for_answering(self) -> TorchNetwork:
        """Return a network for weights that will not change again.

        In bf16 on a CPU, the linear layers' weights are then cast once, and not in every call.
        """
        if self.device != "cpu" or self.precision != "bf16" or self.runtime.compiled:
            return self
        model = self.pretrained.model
        # deepcopy puts these in the place of the originals, so no weight is copied but those that are cast.
        stand_ins: dict[int, Any] = {id(parameter): parameter for parameter in model.parameters()}
        for layer in under_the_head(model).modules():
            if type(layer) is torch.nn.Linear:
                for parameter in layer.parameters():
                    cast = parameter.detach().bfloat16()
                    stand_ins[id(parameter)] = torch.nn.Parameter(cast, requires_grad=False)
        backbone = Backbone(copy.deepcopy(model, stand_ins), self.runtime.encoder_mode)
        return replace(self, backbone=backbone.eval())

    def attach(self, stack: PluginStack) -> None:
        """Call the `setup` hooks of new plugins, and move them to this model's device."""
        with self.runtime.computing():
            stack.setup(self.backbone.info(self.windower.shape.max_length), self.backbone.lacks())
            stack.to(self.runtime.device).eval()

    def calibrate(self, stack: PluginStack, member: LoadedPlugin, windows: Windows) -> None:
        """Call a plugin's `calibrate` hook on every batch, and hand the totals to its `calibrated` hook."""
        with self.runtime.computing(), torch.no_grad():
            own_totals = self._sum_over_batches(stack, member, windows)
            totals: dict[str, Tensor] = {}
            for share in self.runtime.gather(_moved(own_totals, torch.device("cpu"))):
                _add_sums(totals, _moved(share, self.runtime.device), member)
            call(member, "calibrated", totals=totals)

    def _sum_over_batches(
        self, stack: PluginStack, member: LoadedPlugin, windows: Windows
    ) -> dict[str, Tensor]:
        """Add up what a plugin's `calibrate` hook returns for this process's share of the windows."""
        runtime = self.runtime
        batches = prediction_batches(windows.lengths, TOKEN_BUDGET[self.device], self.batch_limit)
        batches = batches[runtime.rank :: runtime.processes]
        label = f"Calibrating {member.name}" if runtime.is_main else None
        totals: dict[str, Tensor] = {}
        with progress(label, sum(len(rows) for rows in batches)) as advance:
            for rows in batches:
                batch = runtime.move(collate(windows, rows))
                logits, ctx = encode(self.backbone, stack, batch, "calibrate")
                _add_sums(totals, named_tensors(member, "calibrate", logits, ctx), member)
                advance(len(rows), "")
        return totals

    def logits(self, stacks: Sequence[PluginStack], batch: Batch[Array]) -> Array:
        with self.runtime.computing(), torch.no_grad():
            logits = infer(self.backbone, stacks or [PluginStack()], self.runtime.move(batch))
            return logits.cpu().numpy()

    def views(self, stack: PluginStack | None, batch: Batch[Array]) -> Array | None:
        if not (stack and stack.having("views")):
            return None
        with self.runtime.computing(), torch.no_grad():
            asked = views(self.backbone, stack, self.runtime.move(batch))
        if asked is None:
            return None
        orders = asked.cpu().numpy()
        if not are_reorderings(orders, batch):
            raise DebiasQAError(
                f"Plugin {names(stack.having('views'))} must name every token once in each view, and "
                "leave those outside the passage in their places."
            )
        return orders


def _moved(tensors: Mapping[str, Tensor], device: torch.device) -> dict[str, Tensor]:
    return {name: tensor.to(device) for name, tensor in tensors.items()}


def _add_sums(totals: dict[str, Tensor], sums: Mapping[str, Tensor], member: LoadedPlugin) -> None:
    """Add a plugin's `sums` to `totals` in place, in float64."""
    for name, value in sums.items():
        if name in totals and totals[name].shape != value.shape:
            raise DebiasQAError(
                f"Plugin '{member.name}' returned '{name}' from calibrate() in two shapes, "
                f"{list(value.shape)} and {list(totals[name].shape)}. Pad it to ModelInfo.max_positions."
            )
        precise = value.float() if value.is_mps else value.double()  # Apple's GPUs have no float64.
        totals[name] = precise + totals.get(name, 0)
