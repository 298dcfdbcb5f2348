"""A model with all its behaviour and none of its data, as one folder that transformers loads too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from torch import Tensor

from debiasqa._model.network import TorchNetwork
from debiasqa._model.pretrained import Pretrained
from debiasqa._model.tensors import write_tensors
from debiasqa._readers.extractive.bare import needs
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.model import DEFAULT_THRESHOLD
from debiasqa._readers.postprocessor import Postprocessor
from debiasqa._store.folder import RunFolder, portable_checksum
from debiasqa._store.identity import public_name
from debiasqa._store.private_paths import names_a_path, public_records
from debiasqa._store.result import Outcome, Saved
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import PARTIAL, write_json


@dataclass(frozen=True)
class PublishedFolder:
    """What `publish` writes: the model, the plugins' state, and a record of how it answers."""

    pretrained: Pretrained
    state: Mapping[str, Tensor]
    """The state of the plugins that act in prediction."""
    record: Saved

    @classmethod
    def of(cls, reader: ExtractiveReader, postprocessor: Postprocessor, run: Saved | None) -> PublishedFolder:
        """Gather the parts from a loaded model, and from the result of its run if it has one.

        The record is built from named parts, and not by clearing a result, so that nothing new can slip in.
        """
        assert isinstance(reader.network, TorchNetwork)
        [stack] = reader.stacks
        model, plugins, _, window_settings = reader.describe()
        for plugin in plugins:
            if plugin.role.predicts and names_a_path(plugin.options):
                raise DebiasQAError(
                    f"An option of plugin '{plugin.name}' names a path on this machine, so the model would "
                    "not work elsewhere. Keep what it reads in the plugin's buffers."
                )

        origin = run.model if run else model
        # A model with no revision is a local folder, whose path must stay private.
        name = public_name(origin.name if origin.revision else PurePath(origin.name).name)
        scorer = run.config.get("scorer") if run else None
        config = {**window_settings, "language": reader.language, "split": reader.split, "scorer": scorer}
        config["fields"] = run.config.get("fields") if run else None
        if postprocessor.default_threshold is not None:
            config[DEFAULT_THRESHOLD] = postprocessor.default_threshold
        plain = None
        if run and stack.inference and run.null_threshold is not None:
            plain = Outcome(null_threshold=run.plain.null_threshold, scores={})
        confidence = None
        if postprocessor.confidence:
            confidence = postprocessor.confidence.model_copy(update={"by_set": {}})

        record = Saved(
            config=config,
            plugins=public_records(plugins, as_run=True),
            model=origin.model_copy(update={"name": name}),
            null_threshold=postprocessor.null_threshold,
            scores={},
            without_inference_plugins=plain,
            confidence=confidence,
        )
        return cls(reader.network.pretrained, stack.saved_state(), record)

    def write(self, path: Path) -> None:
        """Write the files. They are made in a scratch folder, so that no other file gets a checksum."""
        record = self.record
        needed = needs(
            record.plugins,
            record.config,
            threshold=record.config.get(DEFAULT_THRESHOLD, record.null_threshold),
            confidence=record.confidence is not None,
        )
        path.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=PARTIAL, dir=path) as scratch:
            draft = RunFolder(Path(scratch))
            self.pretrained.save(draft.path, needed)
            write_tensors(draft.plugin_state, self.state)
            files = sorted(file for file in draft.path.iterdir() if file.is_file())
            sums = {file.name: portable_checksum(file) for file in files}
            for file in files:
                file.replace(path / file.name)
        document = record.model_copy(update={"files_sha256": sums}).model_dump(mode="json")
        write_json(RunFolder(path).published, document)
