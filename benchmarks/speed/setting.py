"""What both sides of a comparison share: the model, the examples, the batch size and the precision."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import DataCollatorWithPadding, Trainer, TrainingArguments
from transformers.trainer_callback import PrinterCallback

from debiasqa._data.example import Example
from debiasqa._model.network import TorchNetwork
from debiasqa._model.pretrained import Pretrained
from debiasqa._model.runtime import Runtime
from debiasqa._plugins.registry import load
from debiasqa._plugins.stack import PluginStack
from debiasqa._store.settings import RunSettings
from debiasqa._windows.batching import collate
from debiasqa._windows.windows import Windows, WindowShape


class _OnOneDevice(TrainingArguments):
    """Arguments that keep the Trainer on one GPU. It would otherwise take a whole batch on each."""

    @property
    def n_gpu(self) -> int:
        return min(1, super().n_gpu)


@dataclass(frozen=True)
class Setting:
    """The conditions of one comparison."""

    settings: RunSettings
    runtime: Runtime
    pretrained: Pretrained
    """Ours and the peer's are separate copies, because compiling changes a model."""
    peer: Pretrained
    examples: Sequence[Example]
    scratch: str

    def network(self, *plugins: str) -> tuple[TorchNetwork, PluginStack]:
        """Return our side's network, with the named plugins attached."""
        settings, stack = self.settings, PluginStack(map(load, plugins))
        network = TorchNetwork.of(
            self.pretrained, WindowShape.of(settings), self.runtime, settings.micro_batch_size
        )
        network.attach(stack)
        return network, stack

    def trainer(self, features: list[dict[str, Any]], *, padded: bool) -> Trainer:
        """Return a Trainer that takes `features` in the order given, with its fused AdamW and SDPA."""
        settings, runtime = self.settings, self.runtime
        uses_tf32 = runtime.is_cuda and runtime.precision != "fp32" and torch.cuda.is_tf32_supported()
        arguments = _OnOneDevice(
            output_dir=self.scratch,
            per_device_train_batch_size=settings.batch_size,
            per_device_eval_batch_size=settings.batch_size,
            learning_rate=settings.lr,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            bf16=runtime.precision == "bf16",
            fp16=runtime.precision == "fp16",
            tf32=True if uses_tf32 else None,
            torch_compile=runtime.compiled,
            use_cpu=not runtime.is_cuda,
            dataloader_pin_memory=runtime.is_cuda,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        collator = DataCollatorWithPadding(
            self.peer.tokenizer,
            padding="max_length" if padded else "longest",
            max_length=settings.max_length if padded else None,
        )
        trainer = Trainer(self.peer.model, arguments, collator, train_dataset=features)
        trainer.remove_callback(PrinterCallback)
        return trainer

    def features(self, windows: Windows, *, labelled: bool) -> list[dict[str, Any]]:
        """Return the same windows as the Trainer takes them."""
        typed = getattr(self.peer.model.config, "type_vocab_size", 0) > 1
        features = []
        for index in range(len(windows)):
            batch = collate(windows, np.array([index]))
            feature: dict[str, Any] = {"input_ids": batch.input_ids[0].tolist()}
            if typed:
                feature["token_type_ids"] = batch.token_types[0].tolist()
            if labelled:
                feature["start_positions"], feature["end_positions"] = batch.labels[0].tolist()
            features.append(feature)
        return features
