"""Is this data skewed, and does this model lean on a shortcut?"""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, MutableMapping
from functools import partial
from pathlib import Path
from typing import Any

from debiasqa._api.keywords import Plugins
from debiasqa._audit.findings import conclusion, data_findings, model_findings
from debiasqa._audit.probe import Probe, probe
from debiasqa._data.corpus import load
from debiasqa._data.memory import Data, InMemory, as_source
from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._files import write_text
from debiasqa._readers.model import LoadedModel
from debiasqa._readers.open import open_model
from debiasqa._readers.reader import Request
from debiasqa._shortcuts.placement import Placements, place
from debiasqa._shortcuts.registry import DEFAULT_SHORTCUT, LoadedShortcut, load_shortcut
from debiasqa._store.folder import output_path
from debiasqa._store.settings import Settings
from debiasqa._validation import public, warn_unused

DEFAULT_MAX_EVAL = 300

_log = logging.getLogger("debiasqa")


@public
def audit(
    data: Data,
    *,
    model: Any = None,
    tokenizer: Any = None,
    report: str | os.PathLike[str] | None = None,
    language: str | None = None,
    columns: Mapping[str, str] | None = None,
    max_eval: int | None = DEFAULT_MAX_EVAL,
    plugins: Plugins | None = None,
    options: Mapping[str, Any] | None = None,
    device: str = "auto",
    precision: str = "auto",
    scorer: str | None = None,
    encoding: str | None = None,
    shortcut: str = DEFAULT_SHORTCUT,
    max_calls: int | None = None,
    answers: MutableMapping[str, str] | None = None,
) -> dict[str, Any]:
    """Measure where a data set's answers lie and, given a model, what moving them does to its F1.

    Args:
        data: A file, a Hub data set with a split, or a table. Invalid rows are reported, and stop nothing.
        model: A run folder, an export, a Hugging Face QA checkpoint, a loaded model, or a function from a
            question and a passage to the answer's text.
        tokenizer: That of a loaded model.
        report: Where to write a self-contained HTML page.
        language: The language of the text. Unless given, a run folder's own, or else English.
        columns: The data's own column names, by field.
        max_eval: How many questions the model answers in each position. None asks all that can be moved.
        plugins: The model's plugins, such as "a,b" or "none". A run's own unless given.
        options: Plugin options, by "plugin.option".
        device: Where the model runs.
        precision: The model's floating-point precision.
        scorer: Another scorer than the language's, such as "squad".
        encoding: That of the data's file. Unless given, it is detected.
        shortcut: What to audit for, such as "overlap".
        max_calls: The most questions to put to the model in all. It lowers `max_eval`.
        answers: A function's answers from an earlier call. New ones are added as they come.

    Returns:
        The document that `debiasqa audit --json` prints.

    Raises:
        DebiasQAError: The data, the model or an argument cannot be used.
    """
    if max_eval is not None and max_eval < 1:
        raise DebiasQAError(f"`max_eval` is {max_eval}. Ask for at least 1 question.")
    if model is None and (plugins or options):
        raise DebiasQAError("`plugins` and `options` apply to a model. Add `model`, or leave them out.")
    defaults = {
        "device": (device, "auto"),
        "precision": (precision, "auto"),
        "max_eval": (max_eval, DEFAULT_MAX_EVAL),
    }
    testing: dict[str, Any] = {name: value for name, (value, default) in defaults.items() if value != default}
    if model is None:
        unused = {"scorer": scorer, "max_calls": max_calls, "answers": answers is not None}
        warn_unused(dict.fromkeys(testing, True) | unused, "without `model`")
    page = None if report is None else _report_path(report)
    reading = {"language": language, "columns": columns, "encoding": encoding, "scorer": scorer}
    opened, audited = (
        None if model is None else open_model(model, tokenizer, answers),
        load_shortcut(shortcut),
    )
    if opened:
        given = {"plugins": plugins, "options": options, "device": device, "precision": precision}
        settings = opened.settings(Settings, given | {"language": language})
        language = settings.language
    language = "en" if language is None else language
    scorer = choose_scorer(language, scorer)

    source = as_source(data)
    corpus = load(source, language=language, columns=columns, on_invalid="skip", encoding=encoding)
    shown = "FILE" if isinstance(source, InMemory) else source
    findings = data_findings(
        corpus, shown, language, reading | {"language": language != "en" and language}, audited
    )
    if opened:
        placements = place(corpus.examples, max_eval, shortcut, max_calls)
        questions, ways = len(placements.originals), len(placements.by_position)
        _log.info("Asking %s questions in %d ways each.", f"{questions:,}", ways)
        measured = _probe(opened.load(settings), placements, scorer, audited)
        flags = reading | testing | {"plugins": settings.plugins, "options": options}
        findings["model"] = model_findings(
            measured, opened.name, scorer, audited, shown if opened.takes_plugins else None, flags
        )
    findings["conclusion"] = conclusion(findings)
    if page is not None:
        from debiasqa._audit.report.page import render  # Imports matplotlib.

        write_text(page, render(findings))
        _log.info("Wrote the report to %s.", page)
    return findings


def _probe(model: LoadedModel, placements: Placements, scorer: str, shortcut: LoadedShortcut) -> Probe:
    request, without = Request(label="Answering"), None
    # Where the test only reorders sentences, a plugin that does the same passes it by construction.
    for plugin in model.reader.describe().plugins if shortcut.follows_text else ():
        if "views" in plugin.hooks:
            once = model._replace(reader=model.reader.without_rereading())
            without = plugin.name, partial(once.answer, request=request)
    return probe(placements, partial(model.answer, request=request), scorer, without)


def _report_path(report: str | os.PathLike[str]) -> Path:
    """Refuse, before the long work, a path that cannot take the page or that may hold other data."""
    path = output_path(report, "report")
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise DebiasQAError(f"The report cannot be written to {path}. Name a file that ends in .html.")
    return path
