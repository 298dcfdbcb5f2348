"""The shapes in which files and programs give a question's documents."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from debiasqa._data import limits
from debiasqa._data.align import first_mention
from debiasqa._data.columns import fold, fold_name
from debiasqa._data.example import Document, Example
from debiasqa._data.records import RowError
from debiasqa._data.sentences import sentence_starts
from debiasqa._data.values import as_flag, as_list, is_missing, unpack, whole_text

UNREADABLE = "a blank or unreadable document passed over"

# As `fold` spells them. Of each kind, the first that is present counts.
_TEXTS = (
    *("text", "pagecontent", "content", "contents", "passagetext", "paragraphtext", "wikicontext"),
    *("searchcontext", "sentences", "passage", "context", "document"),
)
_MARKS = ("issupporting", "isgold", "gold", "isselected", "hasanswer")
_GOES_ON_IN = {"entitypages": ("searchresults",), "positivectxs": ("hardnegativectxs", "negativectxs")}
"""TriviaQA and DPR's training files spread one list over several columns."""
_LOOKS_LISTED = re.compile(r"""\s*\[\s*(\{\s*["']\w+["']\s*:|\[?["'].*?["'],\s*\[?["'])""", re.DOTALL)


def listed(cell: object, record: Mapping[str, object]) -> list[object] | None:
    """The documents in a row's cell, as yet unread. None if it holds one passage."""
    items = _items(cell)
    if items is None:
        if isinstance(cell, str) and _LOOKS_LISTED.match(cell) and not _is_prose(cell):
            raise RowError("the list of documents is cut short or damaged")
        return None
    for name in (fold_name(name) for name, value in record.items() if value is cell):
        for column in _GOES_ON_IN.get(name, ()):
            items = items + (_items(fold(record).get(column)) or [])
    return items


def _items(cell: object) -> list[object] | None:
    value = unpack(cell)
    if isinstance(value, dict):  # The Hub stores a list of objects as an object of lists.
        columns = {name: column for name, column in value.items() if isinstance(column, list)}
        if fold(columns).keys().isdisjoint(_TEXTS):
            return None
        return [dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values())]
    if not isinstance(value, list):
        return None
    # A passage such as "[1]" is text.
    return (
        value if value is cell or not value or any(isinstance(v, str | dict | list) for v in value) else None
    )


def as_document(item: object) -> Document:
    """A text, an object with a text and a title, or HotpotQA's [title, sentences]. Raises `RowError`."""
    text, title = item, None
    if isinstance(item, Mapping):
        fields = fold({str(name): value for name, value in item.items()})
        text = next((fields[name] for name in _TEXTS if name in fields), None)
        about = fields.get("metadata") or fields.get("meta")
        title = fields.get("title") or (about.get("title") if isinstance(about, Mapping) else None)
    elif isinstance(item, list) and len(item) == 2:
        title, text = item
    if isinstance(text, list) and all(isinstance(part, str) for part in text):
        text = "".join(part if not n or part[:1].isspace() else f" {part}" for n, part in enumerate(text))
    if is_missing(text) or not isinstance(text, str):
        raise RowError("it has no text")
    if len(text) > limits.PASSAGE_CHARACTERS:
        raise RowError(f"it is longer than the limit of {limits.PASSAGE_CHARACTERS:,} characters")
    return Document(whole_text(text, "it"), whole_text(title, "its title").strip())


def read_documents(
    items: Sequence[object], record: Mapping[str, object], answers: Sequence[str]
) -> tuple[Document, ...]:
    documents = list(map(_or_blank, items))
    if documents and not any(document.text for document in documents):
        raise RowError("no document has a text that can be read")
    marks, needed = _marks(items, documents, fold(record))
    documents = [with_answer(document, answers) for document in documents]
    if marks is None:
        return tuple(documents)
    return tuple(
        replace(document, gold=mark and bool(document.text), _needed=mark and needed)
        for document, mark in zip(documents, marks, strict=True)
    )


def with_answer(document: Document, answers: Sequence[str]) -> Document:
    """The document, gold if it holds an answer. "yes" and "no" are judgements, which no text holds."""
    spans = (first_mention(a, document.text) for a in answers if a.lower().rstrip(".") not in ("yes", "no"))
    span = next(filter(None, spans), None)
    return replace(document, gold=span is not None, _span=span)


def _or_blank(item: object) -> Document:
    try:
        return as_document(item)
    except RowError:
        return Document("")


def _marks(
    items: Sequence[object], documents: Sequence[Document], row: Mapping[str, object]
) -> tuple[list[bool] | None, bool]:
    """Which documents the file calls gold, if it says, and whether the question needs all of those."""
    if facts := unpack(row.get("supportingfacts")):
        titles = as_list(facts.get("title")) if isinstance(facts, dict) else as_list(facts)
        titles = [fact.get("title") if isinstance(fact, dict) else [*as_list(fact), ""][0] for fact in titles]
        return [document.title in titles for document in documents], True
    fields = [fold(item) if isinstance(item, dict) else {} for item in items]
    for name in _MARKS:
        if any(one.get(name) is not None for one in fields):
            return [bool(as_flag(one.get(name), "gold mark")) for one in fields], name == _MARKS[0]
    if (positive := _items(row.get("positivectxs"))) is not None:
        return [item in positive for item in items], False
    if "retrievedcontexts" in row and (references := _items(row.get("referencecontexts"))):
        # RAGAS's own chunks need not be the retriever's, and then they mark nothing.
        marks = [item in references for item in items]
        return marks if any(marks) else None, False
    return None, False


def as_list_of_one(example: Example) -> Example:
    """A question on a passage, as one on a single document."""
    document = Document(example.context, gold=bool(example.answers), _span=next(iter(example.spans), None))
    return example.with_documents([document])


def on_gold_document(example: Example, language: str) -> Example | None:
    """The question on the first gold document that holds its answer. If unanswerable, on its first one."""
    document = example._gold_document if example.answers else next(iter(example.documents or ()), None)
    if not (document and document.text) or (example.answers and not document._span):
        return None
    spans = (document._span,) if document._span else ()
    starts = sentence_starts(document.text, language)
    return Example(example.id, example.question, document.text, starts, example.answers, spans)


def total_documents(examples: Sequence[Example]) -> int | None:
    """None for questions with one passage each."""
    return sum(len(example.documents or ()) for example in examples) if has_documents(examples) else None


def has_documents(examples: Sequence[Example]) -> bool:
    """A source's questions all have documents, or none has."""
    return bool(examples) and examples[0].documents is not None


def _is_prose(cell: str) -> bool:
    """Such as a passage that opens with a short list, and goes on after it."""
    return cell.count("[") == cell.count("]") and not cell.rstrip().endswith("]")
