"""Data sets on the Hugging Face Hub."""

from __future__ import annotations

from debiasqa._data.formats.arrow import read_dataset
from debiasqa._data.records import Records
from debiasqa._util.errors import DebiasQAError, first_line
from debiasqa._util.hub import explain, pinned


def read_hub(name: str, config: str | None, split: str) -> Records:
    """Load one split of a Hub data set, or its cached copy, and return its rows."""
    import datasets

    repository, revision = pinned(name)
    try:
        if revision:
            _refuse_another_revision(repository, config, revision)
        dataset = datasets.load_dataset(repository, config, split=split, revision=revision)
    except DebiasQAError:
        raise
    except datasets.exceptions.DatasetNotFoundError as error:
        raise DebiasQAError(
            f"{first_line(error)} Check the spelling, and for a private or gated one run `hf auth login`."
        ) from error
    except Exception as error:  # datasets, the Hub's client and the network each have their own kinds.
        cause = explain(error, name, "dataset") or (
            f"the Hub did not give this data set ({first_line(error).rstrip('.')}). "
            "Write it as NAME:SPLIT or NAME:CONFIG:SPLIT"
        )
        source = ":".join(part for part in (name, config, split) if part)
        cause = cause.replace("SOURCE", source)
        raise DebiasQAError(f"{cause}, or pass a local file instead.") from error
    return read_dataset(dataset)


def _refuse_another_revision(repository: str, config: str | None, revision: str) -> None:
    """Stop datasets from giving its latest cached copy for any revision, as it does without the Hub."""
    import datasets
    from datasets.packaged_modules.cache.cache import Cache

    builder = datasets.load_dataset_builder(repository, config, revision=revision)
    if isinstance(builder, Cache) and builder.hash != revision:
        raise DebiasQAError(
            f"without the Hub, only the latest cached commit can be read, which is {builder.hash}. "
            f"Pin that one in place of '{revision}', or pass a local file instead."
        )
