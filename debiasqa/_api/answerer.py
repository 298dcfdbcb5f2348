"""Answering questions with a trained model."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from debiasqa._api import input_checks
from debiasqa._api.keywords import AnswerKeywords
from debiasqa._api.signatures import public_with_settings
from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._data.fields import Fields, as_fields
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.model import PostprocessedReader
from debiasqa._readers.open import open_model
from debiasqa._readers.postprocessor import NEUTRAL_THRESHOLD
from debiasqa._readers.reader import Answer, Request
from debiasqa._store.settings import AnswerSettings
from debiasqa._util.errors import BadInput, DebiasQAError

MOST_ANSWERS = 1000
"""The largest `n_best` or `top_k`."""
VALUE_KEYS = ("text", "start", "end", "score", "null_margin", "confidence", "fault")
"""What JSON shows of a field's answer."""

_CHUNK = 1024
"""The most questions that an extractive model is given at once, which bounds the memory."""

_log = logging.getLogger("debiasqa")


class Answerer:
    """A trained model, loaded once to answer many questions. Threads can share it.

    A run folder or an export brings its own inference plugins, windows, language, fields and null
    threshold. A checkpoint that debiasqa did not train has the null threshold 0.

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
        self._has_warned_of_forced_values = False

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
        request = checked_request("n_best", n_best, overlapping)
        examples = input_checks.examples(_numbered(pairs), self._settings.language, self._settings.split)
        return answer_in_chunks(self._model, examples, request)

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
        request = checked_request("top_k", top_k, overlapping)
        [answer] = answer_in_chunks(self._model, [input_checks.with_documents(question, documents)], request)
        return list(answer.n_best)

    def extract(self, text: str, fields: Fields | None = None) -> dict[str, Answer]:
        """Find the value of each field in one document, such as a receipt or a contract.

        Args:
            text: The document, which may be of any length. A blank one has no values.
            fields: A list of names, or a dict of name to question. Unless given, they are the model's own.

        Returns:
            An answer for each field, by name and in order. Its `text` is empty if the field is absent.

        Example:
            ```python
            values = answerer.extract("Brisa Paper\\nTotal 310.00", {"total": "What is the total?"})
            print(values["total"].text, values["total"].start)
            ```
        """
        return self.extract_many([text], fields)[0]

    def extract_many(self, texts: Iterable[str], fields: Fields | None = None) -> list[dict[str, Answer]]:
        """Find the fields of many documents in batches, which is faster than one by one.

        Args:
            texts: The documents.
            fields: As in `extract`.

        Returns:
            What `extract` gives for each document, in order. The answers have ids such as "0:total".

        Example:
            ```python
            for values in answerer.extract_many(["Total 310.00", "Total 42.75"], ["total"]):
                print(values["total"].text)
            ```
        """
        questions = self._questions(fields)
        documents = [(str(number), text) for number, text in enumerate(input_checks.document_texts(texts))]
        return self._extract(documents, questions, Request())

    def _questions(self, fields: Fields | None) -> dict[str, str]:
        """Return the question of each of these fields, or else of the model's own."""
        own = self._settings.fields
        if fields is not None:
            return as_fields(fields, known=own)
        if not own:
            raise BadInput("The model was not trained on a table of fields. Name them with `fields`.")
        return own

    def _extract(
        self, documents: Sequence[tuple[str, str]], questions: Mapping[str, str], request: Request
    ) -> list[dict[str, Answer]]:
        """Answer each field for each document, which is an id and a text. Equal texts are read once."""
        self._warn_of_forced_values()
        examples = input_checks.field_examples(
            documents, questions, self._settings.language, self._settings.split
        )
        answers = answer_in_chunks(self._for_fields(questions), examples, request)
        found = {(e.context, e.question): answer for e, answer in zip(examples, answers, strict=True)}
        blank = Answer(id="", text="", start=None, end=None, score=0.0)
        return [
            {
                name: replace(found.get((text, question), blank), id=f"{id_}:{name}")
                for name, question in questions.items()
            }
            for id_, text in documents
        ]

    def _for_fields(self, questions: Mapping[str, str]) -> PostprocessedReader:
        """Return the model, set to give whole values for these fields, which need not be its own."""
        reader = self._model.reader
        if not (isinstance(reader, ExtractiveReader) and reader.whole_words):
            return self._model
        return self._model._replace(reader=replace(reader, field_questions=frozenset(questions.values())))

    def _warn_of_forced_values(self) -> None:
        """Warn, once, if nothing shows that the model can say that a field is absent."""
        reader, postprocessor = self._model
        is_own_choice = self._settings.null_threshold is not None or self._settings.min_confidence
        is_fitted = postprocessor.null_threshold not in (None, NEUTRAL_THRESHOLD)
        if not reader.has_logits or is_own_choice or is_fitted or self._has_warned_of_forced_values:
            return
        self._has_warned_of_forced_values = True
        _log.warning(
            "No null threshold was chosen for this model, so it may give a value for a field that a document "
            "lacks. If fields can be absent, train it on a table that has empty cells for some."
        )


def answer_in_chunks(
    model: PostprocessedReader, examples: Sequence[Example], request: Request
) -> list[Answer]:
    """Answer the examples in order, in parts of a size that bounds an extractive model's memory."""
    # A function or a language model checks its budget and its share of failures over all of one call.
    # A command's progress bar counts over all of them too.
    size = _CHUNK if model.reader.has_logits and not request.label else len(examples)
    answers = []
    for chunk in input_checks.chunks(examples, size):
        model.postprocessor.check_confidence(lists=has_documents(chunk))
        answers += model.answer(chunk, request)
    return answers


def checked_request(argument: str, count: object, overlapping: bool, label: str | None = None) -> Request:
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
