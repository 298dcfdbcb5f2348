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
"""The largest `n_best` or `top_k`."""

_CHUNK = 1024
"""The most questions that an extractive model is given at once, which bounds the memory."""
_SPAN_KEYS = ("text", "start", "end", "score", "logit")


class Answerer:
    """A trained model, loaded once to answer many questions. Threads can share it.

    A run folder or an export brings its own inference plugins, windows, language and null threshold. A
    checkpoint that debiasqa did not train has the null threshold 0.

    Example:
        ```python
        answerer = debiasqa.Answerer("runs/mine", device="cpu")
        answer = answerer.answer("Where does the Rhine rise?", "The Rhine rises in the Swiss Alps.")
        print(answer.text, answer.start, answer.end)
        ```
    """

    @public_with_settings
    def __init__(self, model: Any, *, tokenizer: Any = None, **settings: Unpack[AnswerKeywords]) -> None:
        """Load the model.

        Args:
            model: A run folder, an export, a Hugging Face QA checkpoint, a loaded model, `openai:NAME`, or a
                function from a question and a passage (or a list of passages) to text.
            tokenizer: The tokenizer of a loaded model.
            **settings: The model's flags of `debiasqa predict`, with underscores.
        """
        opened = open_model(model, tokenizer)
        self._settings = opened.settings(AnswerSettings, settings)
        reader, postprocessor = opened.load(self._settings)
        if self._settings.min_confidence is not None and postprocessor.confidence is None:
            raise DebiasQAError(
                f"`min_confidence` needs a confidence, and {opened.name} has none. "
                "Fit one with `debiasqa evaluate MODEL --eval SRC --fit-confidence SRC --out DIR`."
            )
        postprocessor = replace(postprocessor, min_confidence=self._settings.min_confidence)
        self._model = PostprocessedReader(reader, postprocessor.for_answering())
        self._as_saved = PostprocessedReader(reader, postprocessor)
        """Without a foreign checkpoint's default threshold, which transformers' pipeline did not have."""

    def answer(self, question: str, context: str, *, n_best: int = 1, overlapping: bool = True) -> Answer:
        """Answer one question from a passage.

        Args:
            question: The question.
            context: The passage, which may be of any length.
            n_best: How many spans to list in the answer's `n_best`.
            overlapping: Whether those spans may overlap.

        Returns:
            The answer. Its `text` is empty if the model says "no answer".

        Example:
            ```python
            answer = answerer.answer("Where does it rise?", "The Rhine rises in the Swiss Alps.", n_best=3)
            print([span.text for span in answer.n_best])
            ```
        """
        return self.answer_many([(question, context)], n_best=n_best, overlapping=overlapping)[0]

    def answer_many(
        self, pairs: Iterable[tuple[str, str]], *, n_best: int = 1, overlapping: bool = True
    ) -> list[Answer]:
        """Answer many questions in batches, which is faster than one by one.

        Args:
            pairs: The questions with their passages, as (question, context) pairs.
            n_best: How many spans to list in each answer's `n_best`.
            overlapping: Whether those spans may overlap.

        Returns:
            One answer for each pair, in order, with the ids "0", "1" and so on.

        Example:
            ```python
            passage = "The Rhine rises in the Swiss Alps and flows into the North Sea."
            pairs = [("Where does the Rhine rise?", passage), ("Where does it end?", passage)]
            print([answer.text for answer in answerer.answer_many(pairs)])
            ```
        """
        request = _request("n_best", n_best, overlapping)
        examples = input_checks.examples(_numbered(pairs), self._settings.language)
        # A function or a language model checks its budget and its share of failures over all of one call.
        size = _CHUNK if self._model.reader.has_logits else len(examples)
        answers = []
        for chunk in input_checks.chunks(examples, size):
            answers += self._answer(chunk, request)
        return answers

    def answer_documents(
        self, question: str, documents: Iterable[Any], *, top_k: int = 1, overlapping: bool = False
    ) -> list[Answer]:
        """Answer one question from a retriever's documents. Equal answers are joined into one.

        Args:
            question: The question.
            documents: Texts, dicts with `text` and `title`, or objects with `page_content` or `content`. A
                blank one gives no answer, and keeps its index.
            top_k: The most answers to return. A language model gives one at most.
            overlapping: Whether answers may overlap.

        Returns:
            The answers, best first. There are fewer than `top_k`, or none, if the null threshold or
            `min_confidence` allows no more.

        Example:
            ```python
            documents = ["The Danube rises in the Black Forest.", "The Rhine rises in the Swiss Alps."]
            for answer in answerer.answer_documents("Where does the Rhine rise?", documents, top_k=2):
                print(answer.text, answer.document)
            ```
        """
        request = _request("top_k", top_k, overlapping)
        [answer] = self._answer([input_checks.with_documents(question, documents)], request)
        return list(answer.n_best)

    def _answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        self._model.postprocessor.check_confidence(lists=has_documents(examples))
        return self._model.answer(examples, request)


def _request(argument: str, count: object, overlapping: bool, label: str | None = None) -> Request:
    """Check how many spans are asked for, by the argument of that name, and whether they may overlap."""
    return Request(
        input_checks.whole_number(argument, count, 1, MOST_ANSWERS),
        input_checks.truth("overlapping", overlapping),
        label=label,
    )


def _numbered(pairs: Iterable[Any]) -> Iterator[tuple[int, object, object]]:
    """Yield each pair as its number, its question and its context."""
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
    """Answer one question from a passage, or every question of a data set.

    It loads the model on each call. To load it once, use `Answerer`.

    Args:
        model: Anything that `Answerer` takes.
        question: One question, to be answered from `context`.
        context: The passage itself, of any length.
        input: In place of those two, questions with passages or documents: a file, a Hub data set, a
            DataFrame, a Dataset or a list of dicts.
        n_best: How many spans to give for each question.
        overlapping: Whether those spans may overlap.
        columns: The input's own column name for each field.
        skip_invalid: Leave out the rows that cannot be repaired, and list them.
        encoding: The encoding of the input's file. Unless it is given, it is detected.
        tokenizer: The tokenizer of a loaded model.
        **settings: The settings of `Answerer`.

    Returns:
        What `debiasqa predict --json` prints: the `answers` in order, and the cause of each `skipped` row.

    Example:
        ```python
        document = debiasqa.predict("runs/mine", input="dev.json")
        print(document["answers"][0]["text"])
        ```
    """
    has_pair = question is not None and context is not None and input is None
    has_input = question is None and context is None and input is not None
    if not (has_pair or has_input):
        raise DebiasQAError("Pass either `question` and `context`, or `input`.")
    progress_label = None if input is None else "Answering"
    request = _request("n_best", n_best, overlapping, progress_label)
    if input is None:
        input_checks.refuse_file_name("question", question)
        input_checks.refuse_file_name("context", context)
    answerer = Answerer(model, tokenizer=tokenizer, **settings)
    language = answerer._settings.language
    skipped = {}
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
        examples = corpus.examples
        skipped = {row.id: row.cause for row in corpus.invalid}
    answers = answerer._answer(examples, request)
    with_documents = has_documents(examples)
    return {"answers": [_as_json(answer, with_documents) for answer in answers], "skipped": skipped}


def _as_json(answer: Answer, with_documents: bool) -> dict[str, Any]:
    """Return an answer and its best spans as `predict` lists them."""
    document: dict[str, Any] = {"id": answer.id, **_span_as_json(answer, with_documents)}
    document["null_margin"] = answer.null_margin
    document["confidence"] = answer.confidence
    if answer._replies:
        document["fault"] = answer.fault
    document["n_best"] = [_span_as_json(span, with_documents) for span in answer.n_best]
    return document


def _span_as_json(span: Answer, with_documents: bool) -> dict[str, Any]:
    fields = {key: getattr(span, key) for key in _SPAN_KEYS}
    if with_documents:
        fields["document"] = span.document
        fields["documents"] = list(span.documents)
    return fields
