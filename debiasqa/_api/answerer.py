"""Answering questions with a trained model."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

from debiasqa._api import input_checks
from debiasqa._api.keywords import AnswerKeywords
from debiasqa._data.corpus import load
from debiasqa._data.memory import Data
from debiasqa._errors import BadInput, DebiasQAError
from debiasqa._readers.model import LoadedModel
from debiasqa._readers.open import open_model
from debiasqa._readers.reader import Answer, Request
from debiasqa._store.settings import AnswerSettings
from debiasqa._validation import public, warn_unused

MOST_ANSWERS = 1000

_log = logging.getLogger("debiasqa")

_CHUNK = 1024
_SPAN_KEYS = ("text", "start", "end", "score", "logit")


class Answerer:
    """A trained model, loaded once to answer many questions. Threads can share it.

    `model` is a run folder, an export, a Hugging Face QA checkpoint, a loaded model with `tokenizer`, or a
    function from a question and a passage to text. `settings` are the model flags of `debiasqa predict`.
    A run folder or an export brings its own inference plugins, windows, language and null threshold.
    """

    @public
    def __init__(self, model: Any, *, tokenizer: Any = None, **settings: Unpack[AnswerKeywords]) -> None:
        opened = open_model(model, tokenizer)
        self._settings = opened.settings(AnswerSettings, settings)
        reader, finish = opened.load(self._settings)
        if self._settings.min_confidence is not None and finish.confidence_weights is None:
            raise DebiasQAError(
                f"`min_confidence` needs a confidence, and {opened.name} has none. "
                "Fit one with `debiasqa evaluate MODEL --eval SRC --fit-confidence SRC --out DIR`."
            )
        self._model = LoadedModel(reader, replace(finish, min_confidence=self._settings.min_confidence))

    def answer(self, question: str, context: str, *, n_best: int = 1, overlapping: bool = True) -> Answer:
        """Answer one question from a passage of any length. `overlapping=False` keeps the n best apart."""
        return self.answer_many([(question, context)], n_best=n_best, overlapping=overlapping)[0]

    def answer_many(
        self, pairs: Iterable[tuple[str, str]], *, n_best: int = 1, overlapping: bool = True
    ) -> list[Answer]:
        """Answer (question, context) pairs in batches. The answers are in order, with the ids "0", "1"..."""
        request = _request("n_best", n_best, overlapping)
        examples = input_checks.examples(_numbered(pairs), self._settings.language)
        chunks = input_checks.chunks(examples, _CHUNK)
        return [answer for chunk in chunks for answer in self._model.answer(chunk, request)]

    def answer_documents(
        self, question: str, documents: Iterable[str], *, top_k: int = 1, overlapping: bool = False
    ) -> list[Answer]:
        """The best answers over many passages, best first, each with the index of its `document`.

        Spans rank by their lead over their own passage's "no answer", and `score` is a softmax of that lead
        over the spans of all passages. Blank passages are passed over. The list is shorter than `top_k`, or
        empty, if there are too few spans that the null threshold allows.
        """
        is_table = hasattr(documents, "columns")  # Iterating over one gives the names of its columns.
        if is_table or isinstance(documents, str | bytes | Mapping) or not isinstance(documents, Iterable):
            raise BadInput(
                f"The documents must be a list of passages, not a {type(documents).__name__}."
                + " Pass the column that holds them." * is_table
            )
        warn_unused({"min_confidence": self._settings.min_confidence}, "in answer_documents")
        if not self._model.reader.has_logits:
            raise DebiasQAError(
                "A function gives no scores by which to rank the answers of several passages."
            )
        request = _request("top_k", top_k, overlapping)
        input_checks.checked(question, "question", 0)
        items = (
            (n, question, text)
            for n, text in enumerate(documents)
            if not isinstance(text, str) or text.strip()
        )
        answers = self._model.reader.answer(input_checks.examples(items, self._settings.language), request)
        spans = [(span.null_margin or 0.0, span) for answer in answers for span in answer.n_best]
        if not spans:
            return []
        lowest = min(margin for margin, _ in spans)
        # A passage's best span and that span's share give the passage's total.
        total = sum(math.exp(lowest - a.null_margin) / a.score for a in answers if a.null_margin is not None)
        threshold = self._model.finish.null_threshold
        return [
            replace(span, document=int(span.id), score=math.exp(lowest - margin) / total)
            for margin, span in sorted(spans, key=lambda pair: pair[0])[:top_k]
            if threshold is None or margin <= threshold
        ]


def _request(argument: str, count: object, overlapping: bool, label: str | None = None) -> Request:
    return Request(
        input_checks.whole_number(argument, count, 1, MOST_ANSWERS),
        input_checks.truth("overlapping", overlapping),
        label=label,
    )


def _numbered(pairs: Iterable[Any]) -> Iterator[tuple[int, object, object]]:
    for number, pair in enumerate(pairs):
        if isinstance(pair, str | Mapping) or not isinstance(pair, Collection) or len(pair) != 2:
            raise BadInput(f"Item {number} is not a (question, context) pair.")
        question, context = pair
        yield number, question, context


@public
def predict(
    model: Any,
    *,
    question: str | None = None,
    context: str | None = None,
    input: Data | None = None,
    n_best: int = 1,
    overlapping: bool = True,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    tokenizer: Any = None,
    **settings: Unpack[AnswerKeywords],
) -> dict[str, Any]:
    """Answer `question` from `context`, or every row of `input`. Returns what `predict --json` prints."""
    if (input is None) != (question is not None and context is not None) or (question is None) != (
        context is None
    ):
        raise DebiasQAError("Pass either `question` and `context`, or `input`.")
    request = _request("n_best", n_best, overlapping, None if input is None else "Answering")
    answerer = Answerer(model, tokenizer=tokenizer, **settings)
    language, skipped = answerer._settings.language, {}
    if input is None:
        warn_unused(
            {"columns": columns, "skip_invalid": skip_invalid, "encoding": encoding}, "without `input`"
        )
        examples = input_checks.examples([(0, question, context)], language)
        for name, text in (("question", question), ("context", context)):
            if os.path.isfile(str(text)):  # noqa: PTH113 (pathlib raises on too long a name)
                _log.warning("`%s` takes the text itself, so the file %s is not read.", name, text)
    else:
        corpus = load(
            input,
            language=language,
            columns=columns,
            on_invalid="skip" if skip_invalid else "stop",
            labelled=False,
            encoding=encoding,
        )
        examples, skipped = corpus.examples, {row.id: row.cause for row in corpus.invalid}
    answers = answerer._model.answer(examples, request)
    return {"answers": [_as_json(answer) for answer in answers], "skipped": skipped}


def _as_json(answer: Answer) -> dict[str, Any]:
    spans = [{key: getattr(span, key) for key in _SPAN_KEYS} for span in answer.n_best]
    return {key: getattr(answer, key) for key in ("id", *_SPAN_KEYS, "null_margin", "confidence")} | {
        "n_best": spans
    }
