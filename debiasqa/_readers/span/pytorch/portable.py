"""A model with all its behaviour and none of its data, as one folder that transformers loads too."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from torch import Tensor

from debiasqa._errors import DebiasQAError
from debiasqa._files import checksum, write_json
from debiasqa._plugins.record import PluginRecord
from debiasqa._readers.finishing import Finish
from debiasqa._readers.span.pytorch.network import TorchNetwork
from debiasqa._readers.span.pytorch.pretrained import Pretrained
from debiasqa._readers.span.pytorch.tensors import write_tensors
from debiasqa._readers.span.reader import SpanReader
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import public_name
from debiasqa._store.published import public_records, without_paths
from debiasqa._store.result import Outcome, Saved
from debiasqa._store.settings import Settings, Use


@dataclass(frozen=True)
class Portable:
    """It is built from named parts, and not by clearing a result, so that nothing new can slip in."""

    pretrained: Pretrained
    state: Mapping[str, Tensor]
    """Of the plugins that act in prediction."""
    record: Saved

    @classmethod
    def of(cls, reader: SpanReader, finish: Finish, run: Saved | None) -> Portable:
        assert isinstance(reader.network, TorchNetwork)
        model, plugins, _, windows = reader.describe()
        for plugin in plugins:
            if plugin.role.predicts and plugin.options != without_paths(plugin.options):
                raise DebiasQAError(
                    f"An option of plugin '{plugin.name}' names a path on this machine, so the model would "
                    "not work elsewhere. Keep what it reads in the plugin's buffers."
                )
        [stack], origin = reader.stacks, run.model if run else model
        name = public_name(origin.name if origin.revision else PurePath(origin.name).name)
        has_plain = run and stack.inference and run.null_threshold is not None
        record = Saved(
            config={**windows, "language": reader.language, "scorer": run and run.config.get("scorer")},
            plugins=public_records(plugins),
            model=origin.model_copy(update={"name": name}),
            null_threshold=finish.null_threshold,
            scores={},
            without_inference_plugins=Outcome(null_threshold=run.plain.null_threshold, scores={})
            if run and has_plain
            else None,
            confidence=finish.confidence and finish.confidence.model_copy(update={"by_set": {}}),
        )
        return cls(reader.network.pretrained, stack.saved_state(), record)

    def write(self, path: Path) -> None:
        folder, record = RunFolder(path), self.record
        threshold, confidence = record.null_threshold is not None, record.confidence is not None
        self.pretrained.save(
            path, needs(record.plugins, record.config, threshold=threshold, confidence=confidence)
        )
        write_tensors(folder.plugin_state, self.state)
        # Not the text files, which people edit and git may give other line ends.
        sums = {file.name: checksum([file]) for file in sorted(path.glob("*.safetensors"))}
        write_json(folder.published, record.model_copy(update={"files_sha256": sums}).model_dump(mode="json"))


def needs(
    plugins: Iterable[PluginRecord], config: Mapping[str, Any], *, threshold: bool, confidence: bool
) -> list[str]:
    """What a model answers with that its own files do not hold."""
    defaults = {name: Settings.model_fields[name].default for name in Settings.named(Use.INHERITED)}
    return [
        *(f"plugin '{plugin.name}'" for plugin in plugins if plugin.role.predicts),
        *["null threshold"] * threshold,
        *["confidence"] * confidence,
        *(
            f"{name} of {config[name]}"
            for name, value in defaults.items()
            if config.get(name, value) != value
        ),
    ]
