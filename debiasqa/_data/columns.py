"""Which of the user's columns holds which of our fields."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from debiasqa._data.lookalikes import entity_advice, position_advice, table_advice
from debiasqa._data.records import record_from
from debiasqa._util.errors import DebiasQAError, choices

_SHOWN = 100
"""How many of a file's column names an error lists."""

# Where several names are present the first wins, and a column goes to the first field that wants it.
NAMES = {
    "id": ("id", "qid", "question_id", "qas_id"),
    "context": ("context", "passage", "paragraph", "text"),
    "question": ("question", "question_text", "query"),
    "answer": ("answers", "answer", "answer_text", "answers.text", "text"),
    "answer_start": ("answer_start", "answers.answer_start", "answer_starts", "start"),
    "answer_end": ("answer_end", "end"),
    "is_impossible": ("is_impossible", "unanswerable", "is_unanswerable", "impossible", "no_answer"),
    "answerable": ("answerable", "is_answerable", "has_answer", "is_possible"),
    "detected_answers": ("detected_answers",),
    "sentence_starts": ("sentence_starts",),
}
# For a table that has none of the names for a passage. RAGAS calls a system's own reply "answer".
_WITH_DOCUMENTS = NAMES | {
    "id": (*NAMES["id"], "query_id"),
    "context": (
        "documents",
        "ctxs",
        "retrieved_contexts",
        "contexts",
        "reference_contexts",
        "passages",
        "docs",
        "paragraphs",
        "entity_pages",
        "search_results",
        "positive_ctxs",
    ),
    "question": (*NAMES["question"], "user_input"),
    "answer": ("ground_truths", "ground_truth", *NAMES["answer"], "reference", "golden_answers"),
}
_ENTITY_LISTS = {"entities", "spans"}


@lru_cache(maxsize=4096)
def fold_name(name: str) -> str:
    """Spell `Answer Start`, `answerStart` and `answer_start` alike."""
    name = unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().casefold()
    return name[:1] + re.sub(r"[\s._-]", "", name[1:])


def fold(record: Mapping[str, object]) -> dict[str, object]:
    """Return a record with its names spelled by `fold_name`."""
    return record_from([(fold_name(name), value) for name, value in record.items()])


def first_present(fields: Mapping[str, object], names: Iterable[str], default: object = None) -> object:
    """Return the value under the first of `names` that `fields` has."""
    for name in names:
        if name in fields:
            return fields[name]
    return default


class Columns:
    """The usual column names, overridden by the user's own."""

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        self._own = _own_names(mapping or {})
        self._passage_names = self._with_own_names(NAMES)
        self._document_names = self._with_own_names(_WITH_DOCUMENTS)
        self._cached_match = lru_cache(maxsize=256)(self._match)

    def match(self, names: Iterable[str]) -> Mapping[str, Sequence[str]]:
        """Map each field that is among a file's column names to the columns that spell its name."""
        return self._cached_match(tuple(names))

    def pick(self, record: Mapping[str, object]) -> dict[str, object]:
        """Return a record's values by field."""
        matched = self.match(record)
        return record_from([(field, record[name]) for field, names in matched.items() for name in names])

    def is_header(self, names: Iterable[str]) -> bool:
        """Tell whether these names include a passage column and a question column.

        If the user named the question's column, it may lie within a column of entities.
        """
        names = tuple(names)
        matched = self.match(names)
        if "context" in matched and "question" in self._own and _ENTITY_LISTS & set(map(fold_name, names)):
            return True
        return _is_complete(matched)

    def require(
        self, names: Collection[str], *, labelled: bool = False, sample: Sequence[object] = ()
    ) -> None:
        """Refuse a source that lacks a needed column, or one that the user named.

        `sample` has the source's first values, from which the error tells what kind of data it is.
        """
        matched = self.match(names)
        needed = ["context", "question"]
        has_spans = "answer_start" in matched and "answer_end" in matched
        if labelled and not has_spans:
            needed.append("answer")
        needed += [field for field in self._own if field not in needed]
        missing = [field for field in needed if field not in matched]
        if not missing:
            return

        wanted = " or ".join(f"'{self._own.get(field, field)}'" for field in missing)
        named = [name for name in names if name]
        present = ", ".join(repr(name[:40]) for name in named[:_SHOWN])
        if len(named) > _SHOWN:
            present += ", ..."
        advice = None
        if "question" in missing:
            advice = entity_advice(named, matched, sample)
            if advice is None and "question" not in self._own:
                advice = table_advice(named, matched)
        elif "answer" in missing:
            advice = position_advice(named)
        lead = f"{advice} Otherwise, add" if advice else "Add"
        raise DebiasQAError(
            f"it has no {wanted} column (found: {present or 'nothing'}). {lead} a header that names "
            f"the column, or map your own names with `columns={dict.fromkeys(missing, 'NAME')}`."
        )

    def _with_own_names(self, usual: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        """Return the folded names to look for, by field. A name that the user chose serves no other field."""
        taken = {fold_name(name) for name in self._own.values()}
        wanted = {}
        for field, names in usual.items():
            if field in self._own:
                wanted[field] = [fold_name(self._own[field])]
            else:
                wanted[field] = [name for name in map(fold_name, names) if name not in taken]
        return wanted

    def _match(self, present: tuple[str, ...]) -> dict[str, list[str]]:
        """Match the columns as a table of passages, or failing that, as a table of documents."""
        with_passage = self._match_with(self._passage_names, present)
        if _is_complete(with_passage):
            return with_passage
        with_documents = self._match_with(self._document_names, present)
        return with_documents if _is_complete(with_documents) else with_passage

    def _match_with(
        self, wanted: Mapping[str, Sequence[str]], present: Iterable[str]
    ) -> dict[str, list[str]]:
        """Give each field in turn the first of its names that is present, and that no field has taken."""
        free: dict[str, list[str]] = {}
        for name in present:
            free.setdefault(fold_name(name), []).append(name)
        if "detectedanswers" in free and "qid" in free and "id" not in self._own:
            free.pop("id", None)  # MRQA's predictions go by qid.

        matched = {}
        for field, names in wanted.items():
            available = [name for name in names if name in free]
            if available and available[0]:
                matched[field] = free.pop(available[0])
        return matched


def _is_complete(matched: Collection[str]) -> bool:
    return "context" in matched and "question" in matched


def _own_names(mapping: Mapping[str, str]) -> dict[str, str]:
    """Check the user's `columns`, and return them under the fields' own names."""
    fields = {fold_name(field): field for field in NAMES} | {"answers": "answer", "documents": "context"}
    own = {}
    for field, column in mapping.items():
        if fold_name(field) not in fields:
            raise DebiasQAError(f"`columns` names an unknown field '{field}'. {choices(field, NAMES)}")
        own[fields[fold_name(field)]] = column
    if len({fold_name(column) for column in own.values()}) < len(own):
        raise DebiasQAError("`columns` gives one column to two fields. Name each column once.")
    return own
