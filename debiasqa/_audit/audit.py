"""Is this data skewed, and does this model lean on a shortcut?"""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, MutableMapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from debiasqa._api.keywords import Plugins
from debiasqa._audit.findings import conclusion, data_findings, model_findings
from debiasqa._audit.probe import Probe, probe
from debiasqa._data.corpus import Corpus, Invalid, load
from debiasqa._data.distractors import with_distractors
from debiasqa._data.documents import has_documents, on_gold_document
from debiasqa._data.memory import Data, InMemory, as_source
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._evaluation.scripts import check_script
from debiasqa._readers.function import FunctionModel
from debiasqa._readers.model import PostprocessedReader
from debiasqa._readers.open import open_model
from debiasqa._readers.reader import Request
from debiasqa._readers.text import TextModel
from debiasqa._shortcuts.placement import Placements, place
from debiasqa._shortcuts.registry import (
    DEFAULT_FOR_DOCUMENTS,
    LoadedShortcut,
    load_shortcut,
)
from debiasqa._store.folder import output_path
from debiasqa._store.seen import Seen, read_seen
from debiasqa._store.settings import Settings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import write_text
from debiasqa._util.validation import public, warn_unused

DEFAULT_MAX_EVAL = 300

_SEARCH_DEPTH = 1000
"""Every question gets a list, so the search for one must not grow with the data."""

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
    shortcut: str | None = None,
    max_calls: int | None = None,
    answers: MutableMapping[str, str] | None = None,
    distractors: int | None = None,
    max_gap: float | None = None,
    max_answer: int | None = None,
    prompt: str | os.PathLike[str] | None = None,
    request: Mapping[str, Any] | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
) -> dict[str, Any]:
    """Measure where a data set's answers lie and, given a model, what moving them does to its F1.

    Args:
        data: A file, a Hub data set with a split, or a table. Invalid rows are reported, and stop nothing.
        model: A run folder, an export, a Hugging Face QA checkpoint, a loaded model, `openai:NAME`, or a
            function from a question and a passage (or a list of them) to the answer's text.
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
        shortcut: What to audit for, such as "overlap". Unless given, "position", or "order" for documents.
        max_calls: The most questions to put to the model in all. It lowers `max_eval`.
        answers: A function's answers from an earlier call. New ones are added as they come.
        distractors: Put each question's passage among this many others, and audit their order.
        max_gap: The gap in F1 from which the model counts as biased, in place of the shortcut's own limit.
        max_answer: The most tokens in an answer.
        prompt: For a language model, a file or a template with {documents} and {question}.
        request: For a language model, further fields of each request.
        concurrency: For a language model, the most requests in flight.
        timeout: For a language model, the most seconds to wait for one reply.

    Returns:
        The document that `debiasqa audit --json` prints.

    Raises:
        DebiasQAError: The data, the model or an argument cannot be used.
    """
    if max_eval is not None and max_eval < 1:
        raise DebiasQAError(f"`max_eval` is {max_eval}. Ask for at least 1 question.")
    if distractors is not None and distractors < 1:
        raise DebiasQAError(f"`distractors` is {distractors}. Ask for at least 1.")
    if max_gap is not None and not 0 < (max_gap := float(max_gap)) <= 100:
        raise DebiasQAError(f"`max_gap` is {max_gap:g}. Pass points of F1, above 0 and up to 100.")
    if model is None and (plugins or options):
        raise DebiasQAError("`plugins` and `options` apply to a model. Add `model`, or leave them out.")
    defaults = {
        "device": (device, "auto"),
        "precision": (precision, "auto"),
        "max_eval": (max_eval, DEFAULT_MAX_EVAL),
    }
    testing: dict[str, Any] = {name: value for name, (value, default) in defaults.items() if value != default}
    asking = {
        "max_answer": max_answer,
        "prompt": prompt,
        "request": request,
        "concurrency": concurrency,
        "timeout": timeout,
    }
    testing |= {name: value for name, value in (asking | {"max_gap": max_gap}).items() if value is not None}
    if model is None:
        unused = {"scorer": scorer, "max_calls": max_calls, "answers": answers is not None}
        warn_unused(dict.fromkeys(testing, True) | unused, "without `model`")
    page = None if report is None else _report_path(report)
    reading: dict[str, Any] = {
        "language": language,
        "columns": columns,
        "encoding": encoding,
        "scorer": scorer,
    }
    reading |= {"distractors": distractors}
    opened = None if model is None else open_model(model, tokenizer, answers)
    load_shortcut(shortcut)
    if opened:
        given = {"plugins": plugins, "options": options, "device": device, "precision": precision}
        bound = {"max_calls": max(max_calls, 0)} if max_calls and isinstance(opened, TextModel) else {}
        settings = opened.settings(Settings, given | asking | bound | {"language": language})
        language, scorer = settings.language, scorer or opened.scorer
    language = "en" if language is None else language
    named_scorer = scorer
    scorer = choose_scorer(language, named_scorer)

    source = as_source(data)
    corpus = load(source, language=language, columns=columns, on_invalid="skip", encoding=encoding)
    if opened:
        check_script(corpus.name, corpus.examples, language, named_scorer)
    if distractors:
        lists = with_distractors(corpus.examples, distractors, corpus.examples, _SEARCH_DEPTH)
        corpus = replace(corpus, examples=lists)
    audited = load_shortcut(shortcut or (DEFAULT_FOR_DOCUMENTS if has_documents(corpus.examples) else None))
    corpus = _suited(corpus, audited, language)
    shown = "FILE" if isinstance(source, InMemory) else source
    findings = data_findings(
        corpus, shown, language, reading | {"language": language != "en" and language}, audited
    )
    if opened:
        seen = read_seen(os.fspath(model)) if isinstance(model, str | os.PathLike) else Seen()
        # A run may know the answers to its own questions by heart, in any position.
        unseen = [e for e in corpus.examples if not (seen.questions and seen.has_question(e))]
        placements = place(unseen or corpus.examples, max_eval, audited.name, max_calls)
        if 0 < len(unseen) < len(corpus.examples):
            known = {"trained or calibrated on": len(corpus.examples) - len(unseen)}
            placements = replace(placements, left_out=known | placements.left_out)
        questions, ways = len(placements.originals), len(placements.by_position)
        _log.info("Asking %s questions in up to %d ways each.", f"{questions:,}", ways)
        measured = _probe(opened.load(settings), placements, scorer, audited)
        flags = reading | testing | {"plugins": settings.plugins, "options": options}
        has_command = not isinstance(opened, FunctionModel) if audited.on_documents else opened.takes_plugins
        name = os.fspath(model) if isinstance(model, str | os.PathLike) else opened.name
        findings["model"] = model_findings(
            measured, name, scorer, audited, shown if has_command else None, flags, all_seen=not unseen
        )
    findings["conclusion"] = conclusion(findings)
    if page is not None:
        from debiasqa._audit.report.page import render  # Imports matplotlib.

        write_text(page, render(findings))
        _log.info("Wrote the report to %s.", page)
    return findings


def _suited(corpus: Corpus, shortcut: LoadedShortcut, language: str) -> Corpus:
    """A shortcut among sentences is audited on the gold document of each list."""
    if has_documents(corpus.examples) == shortcut.on_documents or not corpus.examples:
        return corpus
    if shortcut.on_documents:
        raise DebiasQAError(
            f"The questions of {corpus.name} have one passage each, and so no order. Pass `distractors`."
        )
    singles = {example.id: on_gold_document(example, language) for example in corpus.examples}
    lost = [
        Invalid(id_, "no gold document holds the answer") for id_, single in singles.items() if not single
    ]
    return replace(corpus, examples=list(filter(None, singles.values())), invalid=corpus.invalid + lost)


def _probe(
    model: PostprocessedReader, placements: Placements, scorer: str, shortcut: LoadedShortcut
) -> Probe:
    request, without = Request(label="Answering"), None
    # Where the test only reorders, a plugin that does the same is judged by what it gains.
    hook = "views" if not shortcut.on_documents else None if model.reader.has_logits else "orders"
    for plugin in model.reader.describe().plugins if shortcut.follows_text else ():
        if hook in plugin.hooks:
            once = model._replace(reader=model.reader.without_rereading())
            without = plugin.name, partial(once.answer, request=request)
    return probe(placements, partial(model.answer, request=request), scorer, without)


def _report_path(report: str | os.PathLike[str]) -> Path:
    """Refuse, before the long work, a path that cannot take the page or that may hold other data."""
    path = output_path(report, "report")
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise DebiasQAError(f"The report cannot be written to {path}. Name a file that ends in .html.")
    return path
