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
class TorchNetwork(Network):
    pretrained: Pretrained
    backbone: Backbone
    runtime: Runtime

    @classmethod
    def of(
        cls, pretrained: Pretrained, shape: WindowShape, runtime: Runtime, batch_limit: int | None = None
    ) -> TorchNetwork:
        backbone, tokens = Backbone(pretrained.model, runtime.encoder_mode), Tokens.of(pretrained.tokenizer)
        windower = Windower(tokens, shape.fitted(backbone.max_positions, tokens.special_count))
        with runtime.computing():
            backbone.to(runtime.device).eval()
        if runtime.compiled:
            backbone.compile_layers()
        return cls(
            windower=windower,
            max_positions=backbone.max_positions,
            architecture=pretrained.model.config.model_type,
            revision=pretrained.revision,
            precision=runtime.precision,
            device=runtime.device.type,
            batch_limit=batch_limit,
            # Compiling is not safe in threads, and a limit on the batch says that memory is short.
            threads=2 if runtime.is_cuda and not (runtime.compiled or batch_limit) else 0,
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
        """Once the weights can no longer change, those that bf16 would cast in every call are cast once."""
        if (self.device, self.precision, self.runtime.compiled) != ("cpu", "bf16", False):
            return self
        model = self.pretrained.model
        shared: dict[int, Any] = {id(parameter): parameter for parameter in model.parameters()}
        for layer in under_the_head(model).modules():
            for parameter in layer.parameters() if type(layer) is torch.nn.Linear else ():
                shared[id(parameter)] = torch.nn.Parameter(parameter.detach().bfloat16(), requires_grad=False)
        return replace(
            self, backbone=Backbone(copy.deepcopy(model, shared), self.runtime.encoder_mode).eval()
        )

    def attach(self, stack: PluginStack) -> None:
        """Set new plugins up for this model."""
        with self.runtime.computing():
            stack.setup(self.backbone.info(self.windower.shape.max_length), self.backbone.lacks())
            stack.to(self.runtime.device).eval()

    def calibrate(self, stack: PluginStack, member: LoadedPlugin, windows: Windows) -> None:
        """Run the pass that a plugin asked for, and hand it the totals."""
        runtime = self.runtime
        totals: dict[str, Tensor] = {}
        batches = prediction_batches(windows.lengths, TOKEN_BUDGET[self.device], self.batch_limit)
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

    def logits(self, stacks: Sequence[PluginStack], batch: Batch[Array]) -> Array:
        with self.runtime.computing(), torch.no_grad():
            return infer(self.backbone, stacks or [PluginStack()], self.runtime.move(batch)).cpu().numpy()

    def views(self, stack: PluginStack | None, batch: Batch[Array]) -> Array | None:
        if not (stack and stack.having("views")):
            return None
        with self.runtime.computing(), torch.no_grad():
            asked = views(self.backbone, stack, self.runtime.move(batch))
        orders = None if asked is None else asked.cpu().numpy()
        if orders is not None and not are_reorderings(orders, batch):
            raise DebiasQAError(
                f"Plugin {names(stack.having('views'))} must name every token once in each view, and "
                "leave those outside the passage in their places."
            )
        return orders


def _add(totals: dict[str, Tensor], sums: Mapping[str, Tensor], member: LoadedPlugin) -> None:
    for name, value in sums.items():
        if name in totals and totals[name].shape != value.shape:
            raise DebiasQAError(
                f"Plugin '{member.name}' returned '{name}' from calibrate() in two shapes, "
                f"{list(value.shape)} and {list(totals[name].shape)}. Pad it to ModelInfo.max_positions."
            )
        # Apple's GPUs have no float64.
        totals[name] = (value.float() if value.is_mps else value.double()) + totals.get(name, 0)
