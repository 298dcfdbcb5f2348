"""The shapes in which files and programs give a question's documents."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from debiasqa._data import limits
from debiasqa._data.align import Span, first_mention
from debiasqa._data.columns import first_present, fold, fold_name
from debiasqa._data.example import Document, Example
from debiasqa._data.records import RowError
from debiasqa._data.sentences import Split, sentence_starts
from debiasqa._data.values import as_flag, as_list, is_missing, unpack, whole_text

UNREADABLE = "a blank or unreadable document passed over"

# The names of a document's text and of its gold mark, as `fold` spells them. The first one present counts.
_TEXTS = (
    "text",
    "pagecontent",
    "content",
    "contents",
    "passagetext",
    "paragraphtext",
    "wikicontext",
    "searchcontext",
    "sentences",
    "passage",
    "context",
    "document",
)
_MARKS = ("issupporting", "isgold", "gold", "isselected", "hasanswer")
_FURTHER_COLUMNS = {"entitypages": ("searchresults",), "positivectxs": ("hardnegativectxs", "negativectxs")}
"""TriviaQA and DPR's training files spread one list over several columns."""
# The start of a list of objects, of texts, or of lists of texts.
_LOOKS_LISTED = re.compile(r"""\s*\[\s*(\{\s*["']\w+["']\s*:|\[?["'].*?["'],\s*\[?["'])""", re.DOTALL)


def document_items(cell: object, record: Mapping[str, object]) -> list[object] | None:
    """Return the items of the list of documents in a row's cell. Return None if it holds one passage."""
    items = _items(cell)
    if items is None:
        if isinstance(cell, str) and _LOOKS_LISTED.match(cell) and not _is_prose(cell):
            raise RowError("the list of documents is cut short or damaged")
        return None
    for name, value in record.items():
        if value is cell:
            for column in _FURTHER_COLUMNS.get(fold_name(name), ()):
                items = items + (_items(fold(record).get(column)) or [])
    return items


def _items(cell: object) -> list[object] | None:
    """Return the list that a cell holds, or None if it holds none."""
    value = unpack(cell)
    if isinstance(value, dict):  # The Hub stores a list of objects as an object of lists.
        columns = {name: column for name, column in value.items() if isinstance(column, list)}
        if fold(columns).keys().isdisjoint(_TEXTS):
            return None
        return [dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values())]
    if not isinstance(value, list):
        return None
    if isinstance(cell, str) and value and not any(isinstance(item, str | dict | list) for item in value):
        return None  # A passage such as "[1]" is text.
    return value


def as_document(item: object) -> Document:
    """Read a text, an object with a text and a title, or HotpotQA's [title, sentences].

    Raises `RowError` if the item has no usable text.
    """
    text = item
    title = None
    if isinstance(item, Mapping):
        fields = fold({str(name): value for name, value in item.items()})
        text = first_present(fields, _TEXTS)
        metadata = fields.get("metadata") or fields.get("meta")
        title = fields.get("title") or (metadata.get("title") if isinstance(metadata, Mapping) else None)
    elif isinstance(item, list) and len(item) == 2:
        title, text = item
    if isinstance(text, list) and all(isinstance(part, str) for part in text):
        text = _join_sentences(text)
    if is_missing(text) or not isinstance(text, str):
        raise RowError("it has no text")
    if len(text) > limits.PASSAGE_CHARACTERS:
        raise RowError(f"it is longer than the limit of {limits.PASSAGE_CHARACTERS:,} characters")
    return Document(whole_text(text, "it"), whole_text(title, "its title").strip())


def _join_sentences(sentences: list[str]) -> str:
    """Join sentences, with a space before each later one that does not start with white space."""
    parts = sentences[:1]
    for sentence in sentences[1:]:
        parts.append(sentence if sentence[:1].isspace() else f" {sentence}")
    return "".join(parts)


def read_documents(
    items: Sequence[object], record: Mapping[str, object], answers: Sequence[str]
) -> tuple[Document, ...]:
    """Read a row's documents. They are gold as the file marks them, or else if they hold an answer."""
    documents = [_document_or_blank(item) for item in items]
    if documents and not any(document.text for document in documents):
        raise RowError("no document has a text that can be read")
    marks, needed = _gold_marks(items, documents, fold(record))
    documents = [with_answer(document, answers) for document in documents]
    if marks is None:
        return tuple(documents)
    return tuple(
        replace(document, gold=mark and bool(document.text), _needed=mark and needed)
        for document, mark in zip(documents, marks, strict=True)
    )


def with_answer(document: Document, answers: Sequence[str]) -> Document:
    """Return the document, marked as gold if it holds one of the answers."""
    span = answer_span(document.text, answers)
    return replace(document, gold=span is not None, _span=span)


def answer_span(text: str, answers: Sequence[str]) -> Span | None:
    """Find the first of the answers that a text holds. "yes" and "no" are judgements, which no text holds."""
    for answer in answers:
        if answer.lower().rstrip(".") in ("yes", "no"):
            continue
        span = first_mention(answer, text)
        if span is not None:
            return span
    return None


def _document_or_blank(item: object) -> Document:
    try:
        return as_document(item)
    except RowError:
        return Document("")


def _gold_marks(
    items: Sequence[object], documents: Sequence[Document], row: Mapping[str, object]
) -> tuple[list[bool] | None, bool]:
    """Return which documents the file calls gold, and whether the question needs all of those.

    The marks are None if the file has none.
    """
    facts = unpack(row.get("supportingfacts"))
    if facts:
        titles = _supporting_titles(facts)
        return [document.title in titles for document in documents], True

    objects = [fold(item) if isinstance(item, dict) else {} for item in items]
    for name in _MARKS:
        marks = [fields.get(name) for fields in objects]
        if any(mark is not None for mark in marks):
            return [bool(as_flag(mark, "gold mark")) for mark in marks], name == "issupporting"

    positives = _items(row.get("positivectxs"))
    if positives is not None:
        return [item in positives for item in items], False

    if "retrievedcontexts" in row:
        # RAGAS's reference chunks need not be the retriever's, and then they mark nothing.
        references = _items(row.get("referencecontexts")) or []
        if any(item in references for item in items):
            return [item in references for item in items], False
    return None, False


def _supporting_titles(facts: object) -> list[object]:
    """Return the titles in HotpotQA's facts: [title, sentence] pairs, objects, or an object of lists."""
    if isinstance(facts, dict):
        facts = facts.get("title")
    titles = []
    for fact in as_list(facts):
        if isinstance(fact, dict):
            titles.append(fact.get("title"))
        else:
            parts = as_list(fact)
            titles.append(parts[0] if parts else "")
    return titles


def passage_as_document(example: Example) -> Document:
    """Return a question's own passage as a document, which is gold if the question has an answer."""
    span = example.spans[0] if example.spans else None
    return Document(example.context, gold=bool(example.answers), _span=span)


def as_list_of_one(example: Example) -> Example:
    """Turn a question on a passage into a question on a list of one document."""
    return example.with_documents([passage_as_document(example)])


def on_gold_document(example: Example, language: str, split: Split | None = "auto") -> Example | None:
    """Turn a question on documents into one on the first gold document that holds its answer.

    An unanswerable question gets its first document. Return None if no document will do.
    """
    if example.answers:
        document = example._gold_document
        if document is None or document._span is None:
            return None
    elif example.documents:
        document = example.documents[0]
    else:
        return None
    if not document.text:
        return None
    spans = (document._span,) if document._span else ()
    starts = sentence_starts(document.text, language, split)
    return Example(example.id, example.question, document.text, starts, example.answers, spans)


def total_documents(examples: Sequence[Example]) -> int | None:
    """Count the documents of all the questions. Return None if they have one passage each."""
    return sum(len(example.documents or ()) for example in examples) if has_documents(examples) else None


def has_documents(examples: Sequence[Example]) -> bool:
    """Tell whether the questions have lists of documents. In one source, all of them do or none does."""
    return bool(examples) and examples[0].documents is not None


def _is_prose(cell: str) -> bool:
    """Tell whether a cell that opens like a list is a passage, which goes on after the list has closed."""
    return cell.count("[") == cell.count("]") and not cell.rstrip().endswith("]")
