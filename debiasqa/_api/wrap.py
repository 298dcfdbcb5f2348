"""`wrap`: the plugins in a training loop that is the user's own."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from debiasqa._api.keywords import Plugins, WrapKeywords
from debiasqa._data.memory import Data
from debiasqa._errors import DebiasQAError, choices
from debiasqa._readers.span.batching import Batch, Source, collate
from debiasqa._readers.span.pytorch.adapters import unwrapped
from debiasqa._readers.span.pytorch.backbone import Backbone
from debiasqa._readers.span.pytorch.calibration import tuning_size
from debiasqa._readers.span.pytorch.checkpoint import Checkpoint
from debiasqa._readers.span.pytorch.hooked import HookedModel
from debiasqa._readers.span.pytorch.network import TorchNetwork
from debiasqa._readers.span.pytorch.prior import AnswerPrior
from debiasqa._readers.span.pytorch.runtime import Runtime
from debiasqa._readers.span.pytorch.source import ModelSource
from debiasqa._readers.span.windows import Windows, WindowShape, joined
from debiasqa._runs.fitting import cut_epochs
from debiasqa._runs.inputs import draw_training, read_evals, read_train
from debiasqa._runs.sequence import Task, execute, load_stack
from debiasqa._store.folder import RunFolder, output_path
from debiasqa._store.settings import EvaluateSettings, RunSettings, Use
from debiasqa._training.preparation import Tables, preparation, read_epochs
from debiasqa._training.teacher import load_teacher
from debiasqa._validation import public

_SETTINGS = set(RunSettings.named(Use.WRAP))
_ROWS = 2**31
_SETS: WeakValueDictionary[int, _Windows] = WeakValueDictionary()


class _Model(nn.Module):
    def __init__(self, hooked: HookedModel, windows: Windows) -> None:
        super().__init__()
        self.hooked, self.prior = hooked, AnswerPrior(windows)

    def forward(
        self,
        input_ids: Tensor,
        token_types: Tensor,
        mask: Tensor,
        sentence_index: Tensor,
        word_index: Tensor,
        offsets: Tensor,
        labels: Tensor,
        window: Tensor,
    ) -> dict[str, Tensor]:
        """The "loss", which is a mean over the batch, and each of its terms."""
        source = _source(window.tolist())
        batch = Batch(input_ids, token_types, mask, sentence_index, word_index, offsets, labels, source)
        terms: dict[str, Tensor] = self.hooked(batch, self.prior, int(torch.randint(2**31, ())))
        return {"loss": torch.stack(list(terms.values())).sum()} | terms


class _Windows(Dataset[dict[str, Any]]):
    """An item's "window" is its row plus this set's key, so any collator and model find the right set.

    It has to be one number, because a Trainer drops whatever the model takes no argument for.
    """

    def __init__(self, windows: Windows) -> None:
        self.__setstate__({"windows": windows, "key": uuid.uuid4().int % _ROWS})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also how it arrives in a data loader's process."""
        self.windows, self.key = state["windows"], state["key"]
        _SETS[self.key] = self._first = _SETS.get(self.key, self)  # A copy keeps the first one alive.

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        """The ids are there for samplers that group by length."""
        row = range(len(self))[index]
        ids = collate(self.windows, np.array([row])).input_ids[0].tolist()
        return {"window": self.key * _ROWS + row, "input_ids": ids}

    def collate(self, items: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        numbers = [int(item["window"]) for item in items]
        arrays = dict(zip(Batch._fields[:-1], collate(*_source(numbers)), strict=False)) | {"window": numbers}
        return {name: torch.as_tensor(array) for name, array in arrays.items()}


def _source(numbers: Sequence[int]) -> Source:
    keys, rows = np.divmod(numbers, _ROWS)
    if (keys != keys[0]).any() or keys[0] not in _SETS:
        raise DebiasQAError("A batch must come from the data set of one `wrap`, which must still exist.")
    return Source(_SETS[keys[0]].windows, rows)


class Wrapped:
    """What `wrap` returns: `model`, `dataset` and `collator` for a Trainer, and `save` for afterwards."""

    def __init__(self, source: ModelSource, settings: RunSettings) -> None:
        self._source, self._settings, self._stack = source, settings, load_stack(settings)
        self._inputs = draw_training(read_train(settings), settings, tuning_size(self._stack))
        assert self._inputs.train is not None
        # A copy, on which the plugins are set up. They then join the caller's own model.
        network = TorchNetwork.of(
            source.load(trained=True), WindowShape.of(settings), Runtime.start("cpu", "fp32", join=False)
        )
        network.attach(self._stack)
        windows = joined(cut_epochs(network.windower, self._stack, self._inputs.train.examples, settings)[0])

        def teach(model: str | None) -> Tables:
            if model is None:
                raise DebiasQAError("wrap trains no teacher. Name a trained model in the plugin's options.")
            return read_epochs(load_teacher(model, network), [windows])

        self._stack.prepare(preparation([windows], teach))
        hooked = HookedModel(Backbone(unwrapped(source.model)), self._stack)
        self.model: nn.Module = _Model(hooked, windows).to(source.model.device)
        self.dataset = _Windows(windows)
        self.collator = self.dataset.collate

    @public
    def save(self, out: str | os.PathLike[str], *, eval: Any = None) -> dict[str, Any]:
        """Calibrate the plugins, score on any `eval`, and write a run folder. Returns its result."""
        saved = Checkpoint(self._source.model, self._source.tokenizer).with_plugins(self._stack)
        shared = {
            key: getattr(self._settings, key) for key in _SETTINGS & EvaluateSettings.model_fields.keys()
        }
        inference = self._stack.inference
        options = {
            f"{member.name}.{key}": value for member in inference for key, value in member.options.items()
        }
        settings = saved.settings(
            EvaluateSettings, shared | {"plugins": self._settings.plugins, "options": options, "eval": eval}
        )
        stack = saved.plugins(settings.plugins, settings.options)
        runtime = Runtime.start(str(self._source.model.device), "auto", join=False)
        task = Task(settings, replace(self._inputs, evals=read_evals(settings)), stack, stack.members)
        [finished] = execute([task], saved, runtime, folder=RunFolder(output_path(out)))
        return finished.result.model_dump(mode="json")


@public
def wrap(
    model: Any,
    tokenizer: Any,
    *,
    train: Data,
    plugins: Plugins | None = None,
    **settings: Unpack[WrapKeywords],
) -> Wrapped:
    """The model, data set and collator with which a `transformers.Trainer` or a loop trains under plugins.

    `model` is a loaded QA model, and is trained in place. `settings` are those of `run` that concern the
    data and the plugins, such as `options` and `max_length`.
    """
    if unknown := sorted(settings.keys() - _SETTINGS):
        raise DebiasQAError(f"wrap has no setting '{unknown[0]}'. {choices(unknown[0], _SETTINGS)}")
    source = ModelSource(model, tokenizer)
    if source.is_named:
        raise DebiasQAError("wrap takes a loaded model. Load it with AutoModelForQuestionAnswering.")
    given = {"model": source.name, "train": train, "plugins": plugins}
    return Wrapped(source, RunSettings.layered({"epochs": 1}, settings, given))
