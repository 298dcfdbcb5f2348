"""Which of the user's columns holds which of our fields."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from debiasqa._data.records import record_from
from debiasqa._util.errors import DebiasQAError, choices
from debiasqa._util.validation import last_wins

_SHOWN = 100

# Where several names are present the first wins, and a column goes to the first field that wants it.
NAMES = {
    "id": ("id", "qid", "question_id", "qas_id"),
    "context": ("context", "passage", "paragraph", "text"),
    "question": ("question", "question_text", "query"),
    "answer": ("answers", "answer", "answer_text", "answers.text", "text"),
    "answer_start": ("answer_start", "answers.answer_start", "answer_starts", "start"),
    "answer_end": ("answer_end", "end"),
    "is_impossible": ("is_impossible", "unanswerable", "is_unanswerable"),
    "detected_answers": ("detected_answers",),
    "sentence_starts": ("sentence_starts",),
}
# For a table that has none of the names for a passage. RAGAS calls a system's own reply "answer".
_WITH_DOCUMENTS = NAMES | {
    "id": (*NAMES["id"], "query_id"),
    "context": (
        *("documents", "ctxs", "retrieved_contexts", "contexts", "reference_contexts", "passages", "docs"),
        *("paragraphs", "entity_pages", "search_results", "positive_ctxs"),
    ),
    "question": (*NAMES["question"], "user_input"),
    "answer": ("ground_truths", "ground_truth", *NAMES["answer"], "reference", "golden_answers"),
}


@lru_cache(maxsize=4096)
def fold_name(name: str) -> str:
    """Spell `Answer Start`, `answerStart` and `answer_start` alike."""
    name = unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().casefold()
    return name[:1] + re.sub(r"[\s._-]", "", name[1:])


def fold(record: Mapping[str, object]) -> dict[str, object]:
    names = tuple(map(fold_name, record))
    folded = dict(zip(names, record.values(), strict=True))
    return (
        folded if len(folded) == len(names) else record_from(list(zip(names, record.values(), strict=True)))
    )


class Columns:
    """The usual column names, overridden by the user's own."""

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        fields = {fold_name(field): field for field in NAMES} | {"answers": "answer", "documents": "context"}
        for field in mapping or {}:
            if fold_name(field) not in fields:
                raise DebiasQAError(f"`columns` names an unknown field '{field}'. {choices(field, NAMES)}")
        self._own = last_wins(((fields[fold_name(f)], name) for f, name in (mapping or {}).items()), "column")
        taken = {fold_name(name) for name in self._own.values()}
        if len(taken) < len(self._own):
            raise DebiasQAError("`columns` gives one column to two fields. Name each column once.")
        self._names = [
            {field: [n for n in map(fold_name, names) if n not in taken] for field, names in usual.items()}
            | {field: [fold_name(name)] for field, name in self._own.items()}
            for usual in (NAMES, _WITH_DOCUMENTS)
        ]
        self._cached_match = lru_cache(maxsize=256)(self._match)

    def match(self, names: Iterable[str]) -> Mapping[str, Sequence[str]]:
        """Map each field that is among a file's column names to the columns that spell its name."""
        return self._cached_match(tuple(names))

    def _match(self, present: tuple[str, ...]) -> dict[str, list[str]]:
        both = [self._match_with(names, present) for names in self._names]
        return next((matched for matched in both if {"context", "question"} <= matched.keys()), both[0])

    def _match_with(
        self, wanted: Mapping[str, Sequence[str]], present: Iterable[str]
    ) -> dict[str, list[str]]:
        free: dict[str, list[str]] = {}
        for name in present:
            free.setdefault(fold_name(name), []).append(name)
        if {"detectedanswers", "qid"} <= free.keys() and "id" not in self._own:
            free.pop("id", None)  # MRQA's predictions go by qid.
        return {
            field: free.pop(name)
            for field, names in wanted.items()
            if (name := next((name for name in names if name in free), ""))
        }

    def pick(self, record: Mapping[str, object]) -> dict[str, object]:
        """Return a record's values by field."""
        matched = self.match(record)
        return record_from([(field, record[name]) for field, names in matched.items() for name in names])

    def is_header(self, names: Iterable[str]) -> bool:
        matched = self.match(names)
        return "context" in matched and "question" in matched

    def require(self, names: Collection[str], *, labelled: bool = False) -> None:
        """Refuse a source that lacks a needed column, or one that the user named."""
        matched = self.match(names)
        labelled = labelled and not {"answer_start", "answer_end"} <= matched.keys()
        needed = dict.fromkeys(["context", "question", *(["answer"] if labelled else []), *self._own])
        if missing := [field for field in needed if field not in matched]:
            wanted = " or ".join(f"'{self._own.get(field, field)}'" for field in missing)
            listed = [name for name in names if name]
            present = ", ".join(repr(name[:40]) for name in listed[:_SHOWN]) + ", ..." * (
                len(listed) > _SHOWN
            )
            raise DebiasQAError(
                f"it has no {wanted} column (found: {present or 'nothing'}). Add a header that names it, "
                f"or map your own names with `columns={dict.fromkeys(missing, 'NAME')}`."
            )
