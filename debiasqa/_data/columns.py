"""Which of the user's columns holds which of our fields."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from debiasqa._data.records import record_from
from debiasqa._errors import DebiasQAError, choices

# Where several names are present the first wins, and a column goes to the first field that wants it.
NAMES = {
    "id": ("id", "qid", "question_id", "qas_id"),
    "context": ("context", "passage", "paragraph", "text"),
    "question": ("question", "question_text", "query"),
    "answer": ("answers", "answer", "answer_text", "answers.text", "text"),
    "answer_start": ("answer_start", "answers.answer_start", "answer_starts", "start"),
    "is_impossible": ("is_impossible",),
    "sentence_starts": ("sentence_starts",),
}


@lru_cache(maxsize=4096)
def fold_name(name: str) -> str:
    """Spell `Answer Start`, `answerStart` and `answer_start` alike."""
    name = unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().casefold()
    return name[:1] + re.sub(r"[\s._-]", "", name[1:])


def fold(record: Mapping[str, object]) -> dict[str, object]:
    return record_from((fold_name(str(name)), value) for name, value in record.items())


class Columns:
    """The usual column names, overridden by the user's own."""

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        self._own: dict[str, str] = {}
        fields = {fold_name(field): field for field in NAMES} | {"answers": "answer"}
        for field, name in (mapping or {}).items():
            if fold_name(field) not in fields:
                raise DebiasQAError(f"--columns names an unknown field '{field}'. {choices(field, NAMES)}")
            self._own[fields[fold_name(field)]] = name
        taken = {fold_name(name) for name in self._own.values()}
        if len(taken) < len(self._own):
            raise DebiasQAError("--columns gives one column to two fields. Name each column once.")
        self._names = {
            field: [name for name in map(fold_name, names) if name not in taken]
            for field, names in NAMES.items()
        } | {field: [fold_name(name)] for field, name in self._own.items()}

    def match(self, folded_names: Collection[str]) -> dict[str, str]:
        """Map each field that is present to its folded name."""
        found: dict[str, str] = {}
        for field, names in self._names.items():
            for name in names:
                if name in folded_names and name not in found.values():
                    found[field] = name
                    break
        return found

    def count(self, names: Iterable[str]) -> int:
        """Count the fields among a file's column names."""
        return len(self.match({fold_name(name) for name in names}))

    def is_header(self, names: Iterable[str]) -> bool:
        return {"context", "question"} <= self.match({fold_name(name) for name in names}).keys()

    def require(self, names: Collection[str], *, labelled: bool = False) -> None:
        """Refuse a source that lacks a needed column, or one that the user named."""
        found = self.match({fold_name(name) for name in names})
        needed = dict.fromkeys(["context", "question", *(["answer"] if labelled else []), *self._own])
        if missing := [field for field in needed if field not in found]:
            wanted = " or ".join(f"'{self._own.get(field, field)}'" for field in missing)
            present = ", ".join(repr(name[:30]) for name in [name for name in names if name][:12])
            raise DebiasQAError(
                f"it has no {wanted} column (found: {present or 'nothing'}). Add a header that names it, "
                f"or map your own names with --columns {','.join(f'{field}=NAME' for field in missing)}."
            )
