"""The `audit` command: whether data is skewed, and whether a model leans on a shortcut."""

from __future__ import annotations

import inspect
import logging
import os
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from debiasqa._api.keywords import Plugins
from debiasqa._audit.by_question import by_question
from debiasqa._audit.commands import AuditCall
from debiasqa._audit.findings import conclusion, data_findings, model_findings
from debiasqa._audit.probe import Probe, probe
from debiasqa._audit.sample import place_questions, size_for_length, unseen_questions, within_budget
from debiasqa._data.corpus import Corpus, Invalid, load
from debiasqa._data.distractors import with_distractors
from debiasqa._data.documents import has_documents, on_gold_document
from debiasqa._data.fields import Fields
from debiasqa._data.memory import Data, as_source
from debiasqa._data.sentences import Split
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._evaluation.scripts import check_script
from debiasqa._readers.model import PostprocessedReader
from debiasqa._readers.open import open_model
from debiasqa._readers.reader import Request
from debiasqa._readers.text import TextModel
from debiasqa._shortcuts.placement import Placements
from debiasqa._shortcuts.registry import DEFAULT_FOR_DOCUMENTS, LoadedShortcut, load_shortcut
from debiasqa._store.folder import output_path
from debiasqa._store.settings import Settings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import write_text
from debiasqa._util.validation import public, warn_unused

DEFAULT_MAX_EVAL = 300

_SEARCH_DEPTH = 1000
"""The most passages that one word finds in the search for distractors, which runs for every question."""

_log = logging.getLogger("debiasqa")


@public
def audit(
    data: Data,
    *,
    model: Any = None,
    tokenizer: Any = None,
    report: str | os.PathLike[str] | None = None,
    language: str | None = None,
    split: Split | None = None,
    fields: Fields | None = None,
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
        tokenizer: The tokenizer of a loaded model.
        report: Where to write a self-contained HTML page.
        language: The language of the text. Unless given, a run folder's own, or else English.
        split: What counts as a sentence: "auto", "sentences" or "lines". Unless given, a run folder's own, or
            else "auto".
        fields: For a table with one row for each document, the columns to ask for, as names or as
            {name: question}. Unless given, a run folder's own.
        columns: The data's own column names, by field.
        max_eval: How many questions the model answers in each position. None asks all that can be moved.
            The default is lowered for passages of over 4,000 characters, to bound the work.
        plugins: The model's plugins, such as "a,b" or "none". A run's own unless given.
        options: Plugin options, by "plugin.option".
        device: Where the model runs.
        precision: The model's floating-point precision.
        scorer: Another scorer than the language's, such as "squad".
        encoding: The encoding of the data's file. Unless given, it is detected.
        shortcut: What to audit for, such as "overlap". Unless given, "position", or "order" for documents.
        max_calls: The most questions to put to the model in all. It lowers `max_eval`.
        answers: A function's answers from an earlier call. New ones are added as they come.
        distractors: Put each question's passage among this many others, and audit their order.
        max_gap: The gap or fall in F1 from which the model counts as biased, in place of the usual limit.
        max_answer: The most tokens in an answer.
        prompt: For a language model, a file or a template with {documents} and {question}.
        request: For a language model, further fields of each request.
        concurrency: For a language model, the most requests in flight.
        timeout: For a language model, the most seconds to wait for one reply.

    Returns:
        The document that `debiasqa audit --json` prints.

    Raises:
        DebiasQAError: The data, the model or an argument cannot be used.

    Example:
        ```python
        import debiasqa

        findings = debiasqa.audit("demo:train", report="audit.html")
        print(findings["conclusion"]["headline"])
        ```
    """
    max_gap = None if max_gap is None else float(max_gap)
    _check_ranges(max_eval, distractors, max_gap)

    if isinstance(fields, Iterator):
        fields = list(fields)

    # The arguments as the user gave them. The advice repeats them.
    asking = {
        "max_answer": max_answer,
        "prompt": prompt,
        "request": request,
        "concurrency": concurrency,
        "timeout": timeout,
    }
    reading = {"language": language, "split": split, "fields": fields}
    test_flags = _not_default(
        device=device, precision=precision, max_eval=max_eval, **asking, max_gap=max_gap
    )
    arguments = _not_default(
        model=model,
        tokenizer=tokenizer,
        **reading,
        columns=columns,
        encoding=encoding,
        scorer=scorer,
        distractors=distractors,
        shortcut=shortcut,
        max_calls=max_calls,
        **test_flags,
    )
    if model is None:
        if plugins or options:
            raise DebiasQAError("`plugins` and `options` apply to a model. Add `model`, or leave them out.")
        unused = {"scorer": scorer, "max_calls": max_calls, "answers": answers is not None}
        warn_unused(dict.fromkeys(test_flags, True) | unused, "without `model`")

    # Find the mistakes in the other arguments before any data is read.
    page = None if report is None else _report_path(report)
    opened = None if model is None else open_model(model, tokenizer, answers)
    load_shortcut(shortcut)
    settings = None
    if opened:
        given = {"plugins": plugins, "options": options, "device": device, "precision": precision, **asking}
        if max_calls and isinstance(opened, TextModel):
            given["max_calls"] = max(max_calls, 0)
        settings = opened.settings(Settings, given | reading)
        language, split, fields = settings.language, settings.split, settings.fields
        scorer = scorer or opened.scorer
    elif split is None:
        split = "auto"
    language = "en" if language is None else language
    scorer_in_use = choose_scorer(language, scorer)

    source = as_source(data)
    corpus = load(
        source,
        language=language,
        split=split,
        fields=fields,
        columns=columns,
        on_invalid="skip",
        encoding=encoding,
    )
    if opened:
        check_script(corpus.name, corpus.examples, language, scorer)
    if distractors:
        lists = with_distractors(corpus.examples, distractors, corpus.examples, _SEARCH_DEPTH)
        corpus = replace(corpus, examples=lists)
    audited = _choose_shortcut(shortcut, corpus)
    corpus = _fit_to_shortcut(corpus, audited, language, split)

    call = AuditCall(source, corpus, audited, arguments, opened, settings)
    grouped = by_question(corpus.examples, audited) if audited.is_position else None
    findings = data_findings(call, language, grouped)
    if opened and settings:
        path = os.fspath(model) if isinstance(model, str | os.PathLike) else None
        unseen = unseen_questions(corpus.examples, path)
        if max_eval == DEFAULT_MAX_EVAL and not audited.on_documents:
            max_eval = size_for_length(corpus.examples, DEFAULT_MAX_EVAL)
        placements = place_questions(corpus.examples, unseen, audited, grouped, max_eval, max_calls)
        loaded = opened.load(settings)
        placements = within_budget(placements, loaded.reader, max_calls)
        findings |= model_findings(
            call,
            _probe_model(loaded, placements, scorer_in_use, audited),
            grouped,
            name=path or opened.name,
            scorer=scorer_in_use,
            data_has_own_places=findings["verdict"]["own_places"],
            all_seen=not unseen,
        )
    findings["conclusion"] = conclusion(findings)
    if page is not None:
        _write_report(page, findings)
    return findings


def _check_ranges(max_eval: int | None, distractors: int | None, max_gap: float | None) -> None:
    if max_eval is not None and max_eval < 1:
        raise DebiasQAError(f"`max_eval` is {max_eval}. Ask for at least 1 question.")
    if distractors is not None and distractors < 1:
        raise DebiasQAError(f"`distractors` is {distractors}. Ask for at least 1.")
    if max_gap is not None and not 0 < max_gap <= 100:
        raise DebiasQAError(f"`max_gap` is {max_gap:g}. Pass points of F1, above 0 and up to 100.")


def _not_default(**arguments: Any) -> dict[str, Any]:
    """Keep the arguments of `audit` that differ from their defaults."""
    parameters = inspect.signature(audit).parameters
    return {name: value for name, value in arguments.items() if value != parameters[name].default}


def _choose_shortcut(name: str | None, corpus: Corpus) -> LoadedShortcut:
    """Load the shortcut that the user named, or the default one for this kind of data."""
    if not name and has_documents(corpus.examples):
        name = DEFAULT_FOR_DOCUMENTS
    return load_shortcut(name)


def _fit_to_shortcut(corpus: Corpus, shortcut: LoadedShortcut, language: str, split: Split | None) -> Corpus:
    """Give the data the shape that the shortcut needs. One among sentences gets each list's gold document."""
    if has_documents(corpus.examples) == shortcut.on_documents or not corpus.examples:
        return corpus
    if shortcut.on_documents:
        raise DebiasQAError(
            f"The questions of {corpus.name} have one passage each, and so no order. Pass `distractors`."
        )
    examples = []
    invalid = list(corpus.invalid)
    for example in corpus.examples:
        on_one_passage = on_gold_document(example, language, split)
        if on_one_passage is None:
            invalid.append(Invalid(example.id, "no gold document holds the answer"))
        else:
            examples.append(on_one_passage)
    return replace(corpus, examples=examples, invalid=invalid)


def _probe_model(
    model: PostprocessedReader, placements: Placements, scorer: str, shortcut: LoadedShortcut
) -> Probe:
    """Run the test. A plugin that reorders, as the test does, is judged by what it gains instead."""
    count = f"{len(placements.originals):,}"
    _log.info("Asking %s questions in up to %d ways each.", count, len(placements.by_position))
    request = Request(label="Answering", logits=shortcut.is_position)
    without = None
    plugin = _reordering_plugin(model, shortcut)
    if plugin is not None:
        reading_once = model._replace(reader=model.reader.without_rereading())
        without = plugin, partial(reading_once.answer, request=request)
    return probe(placements, partial(model.answer, request=request), scorer, without)


def _reordering_plugin(model: PostprocessedReader, shortcut: LoadedShortcut) -> str | None:
    """Name the model's plugin that chooses the very order that the shortcut's test changes, if it has one."""
    if not shortcut.follows_text:
        return None
    if shortcut.on_documents and model.reader.has_logits:
        return None  # An extractive model reads each document alone, so no plugin orders them.
    if not shortcut.on_documents and not model.reader.has_logits:
        return None  # A vote can still follow the passage as written, so the gap judges it.
    hook = "orders" if shortcut.on_documents else "views"
    names = [plugin.name for plugin in model.reader.describe().plugins if hook in plugin.hooks]
    return names[-1] if names else None


def _write_report(path: Path, findings: dict[str, Any]) -> None:
    from debiasqa._audit.report.page import render  # Imports matplotlib.

    write_text(path, render(findings))
    _log.info("Wrote the report to %s.", path)


def _report_path(report: str | os.PathLike[str]) -> Path:
    """Refuse, before the long work, a path that cannot take the page or that may hold other data."""
    path = output_path(report, "report")
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise DebiasQAError(f"The report cannot be written to {path}. Name a file that ends in .html.")
    return path
