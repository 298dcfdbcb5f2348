"""Data sets on the Hugging Face Hub."""

from __future__ import annotations

from typing import Any

from debiasqa._data.records import Records
from debiasqa._errors import DebiasQAError, first_line

_PATIENCE_SECONDS = 5


def read_hub(name: str, config: str | None, split: str) -> Records:
    return ((f"row {number}", row) for number, row in enumerate(_download(name, config, split), 1))


def _download(name: str, config: str | None, split: str) -> Any:
    import datasets

    was_offline = datasets.config.HF_HUB_OFFLINE
    # Online, datasets retries for half a minute. Offline, it uses its cache or fails at once.
    offline = was_offline or not _is_reachable(datasets.config.HF_ENDPOINT)
    datasets.config.HF_HUB_OFFLINE = offline
    try:
        return datasets.load_dataset(name, config, split=split)
    except Exception as error:  # datasets, the Hub's client and the network each have their own kinds.
        if offline and isinstance(error, ConnectionError):
            raise DebiasQAError(
                "the Hugging Face Hub is out of reach, and no copy is cached. "
                "Check the connection, or pass a local file instead."
            ) from error
        # For this kind, datasets tells the story of its whole search.
        cause = "not found, or out of reach" if type(error) is FileNotFoundError else first_line(error)
        raise DebiasQAError(
            f"the Hugging Face Hub did not give this data set ({cause.rstrip('.')}). "
            "Check the spelling, NAME:SPLIT or NAME:CONFIG:SPLIT, or pass a local file instead."
        ) from error
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline


def _is_reachable(endpoint: str) -> bool:
    from huggingface_hub import get_session

    try:
        response = get_session().head(endpoint, timeout=_PATIENCE_SECONDS, follow_redirects=False)
    except Exception:  # The client's HTTP library, and so its errors, change between versions.
        return False
    return response.status_code not in (502, 503, 504)
