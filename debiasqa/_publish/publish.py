"""Writing the folder, and uploading it."""

from __future__ import annotations

import logging
import os
from typing import Any

from debiasqa._audit.audit import DEFAULT_MAX_EVAL
from debiasqa._audit.audit import audit as run_audit
from debiasqa._data.memory import Data
from debiasqa._model.tensors import atomic_tensors
from debiasqa._publish.card import card
from debiasqa._publish.upload import prepare_repository, upload
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.extractive.published import PublishedFolder
from debiasqa._readers.open import open_model
from debiasqa._runner.inputs import read
from debiasqa._store.folder import new_folder
from debiasqa._store.result import Result
from debiasqa._store.settings import READING, EvaluateSettings, Settings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import write_text
from debiasqa._util.source_file import names_a_file
from debiasqa._util.validation import public as public_function
from debiasqa._util.validation import warn_unused

_log = logging.getLogger("debiasqa")

_READING = (*READING, "skip_invalid", "shortcut", "distractors", "max_eval")
"""The settings that decide which questions a source gives."""


@public_function
def publish(
    run: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    hub: str | None = None,
    public: bool = False,
    replace: bool = False,
    audit: Data | None = None,
    max_eval: int = DEFAULT_MAX_EVAL,
    device: str = "auto",
) -> dict[str, Any]:
    """Write a run as one folder with all of its behaviour, a model card, and none of its data.

    Args:
        run: A run folder.
        out: A new folder. transformers loads it, and debiasqa also restores the plugins, the null threshold
            and the confidence from it.
        hub: Also upload it to this repository, such as "owner/name". A new one is private.
        public: Make a new repository public, and allow one that is public already.
        replace: Allow a repository that holds files. The folder takes the place of them all.
        audit: The questions on which the card's audit is run, or "none". Unless given, the run's first
            evaluation set.
        max_eval: How many of them to ask in each position.
        device: Where the audit runs.

    Returns:
        A dict with `out`, the `files` in it, and the `url` on the Hub or None.

    Example:
        ```python
        debiasqa.publish("runs/mine", out="published")
        answerer = debiasqa.Answerer("published")
        ```
    """
    folder = new_folder(out)
    model = open_model(run)
    if not isinstance(model, TorchModel) or not isinstance(model.result, Result):
        raise DebiasQAError(f"{model.name} is no run folder with a model. Pass one that `run` wrote.")
    result = model.result
    if not hub:
        warn_unused({"public": public, "replace": replace}, "without `hub`")

    settings = model.settings(Settings, {"device": "cpu"})
    stack, network = model.ready(settings)
    published = PublishedFolder.of(
        model.reader(network, stack, settings), model.postprocessor(stack, network, None), result
    )
    if hub:  # Before the audit, so that a wrong name or token shows at once.
        hub = prepare_repository(hub, public=public, replace=replace)

    if audit is None:
        findings = _audit_first_evaluation_set(run, result, max_eval, device)
    elif isinstance(audit, str) and audit == "none":
        findings = None
    else:
        findings = run_audit(audit, model=run, max_eval=max_eval, device=device)

    with atomic_tensors(folder.resolve(), folder=True) as draft:
        published.write(draft)
        name = hub or folder.resolve().name
        write_text(draft / "README.md", card(name, published.record, result, findings))
    url = upload(hub, folder, public=public, replace=replace) if hub else None
    return {"out": str(folder), "files": sorted(file.name for file in folder.iterdir()), "url": url}


def _audit_first_evaluation_set(
    run: str | os.PathLike[str], result: Result, max_eval: int, device: str
) -> dict[str, Any] | None:
    """Audit the run on the questions that it was scored on. If that cannot be done, warn and return None.

    Other questions under the same name are an error, as the card would pass them off as the run's.
    """
    try:
        source, is_unchanged = _first_evaluation_set(result)
        if is_unchanged:
            names = ("columns", "encoding", "scorer", "shortcut")
            reading: dict[str, Any] = {name: result.config.get(name) for name in names}
            return run_audit(source, model=run, max_eval=max_eval, device=device, **reading)
    except DebiasQAError as error:
        _log.warning("The card has no audit. %s Name other questions with `audit`.", error)
        return None
    raise DebiasQAError(
        f"Here, {source} holds other questions than the run was scored on. Publish from the folder in which "
        "the run was made, name the questions with `audit`, or pass `audit='none'`."
    )


def _first_evaluation_set(result: Result) -> tuple[str, bool]:
    """Return the source of the run's first evaluation set, and whether it still holds the same questions."""
    records = [record for role, record in result.data.items() if role.startswith("eval/")]
    if not (records and result.config.get("eval")):
        raise DebiasQAError("The run names no evaluation set.")
    if names_a_file(result.config.get("shortcut") or ""):
        raise DebiasQAError("The run's shortcut is in a file, which is not run for a stored result.")
    settings = EvaluateSettings.layered({name: result.config.get(name) for name in _READING})
    settings = settings.with_saved_split(result.config)
    source = result.config["eval"][0]
    questions = read(source, settings, settings.max_eval)
    return source, questions.sha256 == records[0].whole_sha256
