"""Finding out which checkpoint the caller's loaded model came from."""

from __future__ import annotations

from typing import NamedTuple

from debiasqa._model.adapters import drops_token_types
from debiasqa._model.backbone import ignore_token_types
from debiasqa._model.loading import PretrainedLoader
from debiasqa._model.pretrained import Pretrained, load_model
from debiasqa._model.seeds import seeded
from debiasqa._model.tensors import tensor_checksum
from debiasqa._readers.extractive.bare import default_threshold_of
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import model_hash
from debiasqa._store.result import ModelRecord
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.hub import Loading


class Start(NamedTuple):
    """What is known of the model that the caller's training starts from."""

    record: ModelRecord
    null_threshold: float | None
    """The threshold of a checkpoint that may be able to say "no answer", as `run` would take it."""


def describe_start(source: PretrainedLoader, given: Pretrained) -> Start:
    """Describe the given model. It has a revision or a hash only if its encoder is the named checkpoint's."""
    config = given.model.config
    record = ModelRecord(
        name=config.name_or_path or source.name, revision=None, architecture=config.model_type
    )
    named = _load_from_disk(record.name, source, given)
    if named is None:
        return Start(record, null_threshold=None)
    if _encoder_checksum(named) == _encoder_checksum(given):
        record.revision = named.revision
        record.sha256 = model_hash(record.name)
    return Start(record, default_threshold_of(named, RunFolder.at(named.model.config.name_or_path)))


def _load_from_disk(name: str, source: PretrainedLoader, given: Pretrained) -> Pretrained | None:
    """Load the named checkpoint as the caller's model was loaded, if it is on this machine."""
    on_disk = Loading({"local_files_only": True})
    try:
        with seeded(0):
            named = load_model(name, trained=False, tokenizer=given.tokenizer, loading=on_disk)
    except DebiasQAError:
        return None
    if drops_token_types(source.model):
        ignore_token_types(named.model)
    return named


def _encoder_checksum(pretrained: Pretrained) -> str:
    return tensor_checksum(pretrained.model.base_model.state_dict())
