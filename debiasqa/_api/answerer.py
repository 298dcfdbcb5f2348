"""Answering questions with a trained model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from debiasqa._api import input_checks
from debiasqa._api.keywords import AnswerKeywords
from debiasqa._api.signatures import public_with_settings
from debiasqa._data.corpus import load
from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._data.memory import Data
from debiasqa._readers.model import PostprocessedReader
from debiasqa._readers.open import open_model
from debiasqa._readers.reader import Answer, Request
from debiasqa._store.settings import AnswerSettings
from debiasqa._util.errors import BadInput, DebiasQAError
from debiasqa._util.validation import warn_unused

MOST_ANSWERS = 1000

_CHUNK = 1024
_SPAN_KEYS = ("text", "start", "end", "score", "logit")


class Answerer:
    """A trained model, loaded once to answer many questions. Threads can share it.

    `model` is a run folder, an export, a Hugging Face QA checkpoint, a loaded model with `tokenizer`,
    `openai:NAME`, or a function from a question and a passage (or a list of them) to text. `settings` are the
    model flags of `debiasqa predict`. A run folder or an export brings its own inference plugins, windows,
    language and null threshold. A checkpoint that debiasqa did not train has the threshold 0.
    """

    @public_with_settings
    def __init__(self, model: Any, *, tokenizer: Any = None, **settings: Unpack[AnswerKeywords]) -> None:
        opened = open_model(model, tokenizer)
        self._settings = opened.settings(AnswerSettings, settings)
        reader, finish = opened.load(self._settings)
        if self._settings.min_confidence is not None and finish.confidence is None:
            raise DebiasQAError(
                f"`min_confidence` needs a confidence, and {opened.name} has none. "
                "Fit one with `debiasqa evaluate MODEL --eval SRC --fit-confidence SRC --out DIR`."
            )
        finish = replace(finish, min_confidence=self._settings.min_confidence)
        self._model = PostprocessedReader(reader, finish.for_answering())
        self._as_saved = PostprocessedReader(reader, finish)
        """Without a foreign checkpoint's default threshold, which transformers' pipeline did not have."""

    def answer(self, question: str, context: str, *, n_best: int = 1, overlapping: bool = True) -> Answer:
        """Answer one question from a passage of any length. `overlapping=False` keeps the n best apart."""
        return self.answer_many([(question, context)], n_best=n_best, overlapping=overlapping)[0]

    def answer_many(
        self, pairs: Iterable[tuple[str, str]], *, n_best: int = 1, overlapping: bool = True
    ) -> list[Answer]:
        """Answer (question, context) pairs in batches. The answers are in order, with the ids "0", "1"..."""
        request = _request("n_best", n_best, overlapping)
        examples = input_checks.examples(_numbered(pairs), self._settings.language)
        # A function or a language model checks its budget and its share of failures over all of one call.
        size = _CHUNK if self._model.reader.has_logits else len(examples)
        chunks = input_checks.chunks(examples, size)
        return [answer for chunk in chunks for answer in self._answer(chunk, request)]

    def answer_documents(
        self, question: str, documents: Iterable[Any], *, top_k: int = 1, overlapping: bool = False
    ) -> list[Answer]:
        """The best answers from a retriever's documents, best first. Equal answers are joined.

        A document is a text, a dict with `text` and `title`, or an object with `page_content` or `content`.
        One that is blank gives no answer, and keeps its index. The list is shorter than `top_k`, or empty, if
        the null threshold or `min_confidence` allows too few answers. A language model gives one at most.
        """
        request = _request("top_k", top_k, overlapping)
        [answer] = self._answer([input_checks.with_documents(question, documents)], request)
        return list(answer.n_best)

    def _answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        self._model.finish.check_confidence(lists=has_documents(examples))
        return self._model.answer(examples, request)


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


@public_with_settings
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
    if input is None:
        input_checks.refuse_file_name("question", question)
        input_checks.refuse_file_name("context", context)
    answerer = Answerer(model, tokenizer=tokenizer, **settings)
    language, skipped = answerer._settings.language, {}
    if input is None:
        warn_unused(
            {"columns": columns, "skip_invalid": skip_invalid, "encoding": encoding}, "without `input`"
        )
        examples = input_checks.examples([(0, question, context)], language)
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
    answers = answerer._answer(examples, request)
    return {"answers": [_as_json(answer, has_documents(examples)) for answer in answers], "skipped": skipped}


def _as_json(answer: Answer, lists: bool) -> dict[str, Any]:
    keys = (*_SPAN_KEYS, "document", "documents") if lists else _SPAN_KEYS
    whole = ["id", *keys, "null_margin", "confidence"]
    if answer._replies:
        whole.append("fault")
    return _fields(answer, whole) | {"n_best": [_fields(span, keys) for span in answer.n_best]}


def _fields(answer: Answer, keys: Iterable[str]) -> dict[str, Any]:
    return {key: list(answer.documents) if key == "documents" else getattr(answer, key) for key in keys}
