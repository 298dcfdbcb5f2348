"""The format of `seen.json`: hashes of the questions that a model was trained or calibrated on.

A hash confirms a guess at a text, so the file stays in the run folder and is never published or exported.
"""

from __future__ import annotations

import hashlib
import json
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import pydantic

from debiasqa._data.example import Example
from debiasqa._store.folder import RunFolder
from debiasqa._store.migrate import FORMAT_VERSION
from debiasqa._store.result import read_record
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import checksum, write_text


@dataclass(frozen=True)
class Seen:
    """What a model has read. A question is known by its text and its passage, and not by its id."""

    questions: frozenset[str] = frozenset()
    passages: frozenset[str] = frozenset()
    sets: frozenset[str] = frozenset()
    """The hashes of whole sets, which is all that is known of a run without `seen.json`."""

    def plus(self, examples: Iterable[Example]) -> Seen:
        """Return what is seen once these examples are read too."""
        questions, passages = set(self.questions), set(self.passages)
        for example in examples:
            questions.add(_question_hash(example.question, example._passage))
            passages.add(_hash(example._passage))
        return Seen(frozenset(questions), frozenset(passages), self.sets)

    def has_question(self, example: Example) -> bool:
        """Tell whether the question was seen on its passage, or on any of its documents."""
        texts = [example._passage, *(document.text for document in example.documents or ())]
        return any(_question_hash(example.question, text) in self.questions for text in texts)

    def has_passage(self, example: Example) -> bool:
        """Tell whether the passage was seen, with any question."""
        return _hash(example._passage) in self.passages


class _File(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    questions: list[str]
    passages: list[str]
    sets: list[str]


def write_seen(folder: RunFolder, seen: Seen) -> str | None:
    """Store the hashes, if there are any, and return the checksum of their file."""
    if seen == Seen():
        return None
    record = _File(questions=sorted(seen.questions), passages=sorted(seen.passages), sets=sorted(seen.sets))
    write_text(folder.seen, json.dumps(record.model_dump(), separators=(",", ":")) + "\n")
    return checksum([folder.seen])


def read_seen(model: str) -> Seen:
    """Read what a run folder, or the run that owns a `model` folder, remembers. Others remember nothing."""
    folder = RunFolder.at(model)
    owner = RunFolder(folder.path.resolve().parent)
    if folder.path.resolve() == owner.model:
        folder = owner
    if not (folder.result.is_file() and folder.spans.is_file()):
        return Seen()
    result, path = folder.read_result(), folder.seen
    if result.seen_sha256 is None:
        hashes = set()
        for role, data in result.data.items():
            if not role.startswith("eval/"):
                hashes |= {data.sha256, data.whole_sha256}
        return Seen(sets=frozenset(hashes))
    if not path.is_file() or checksum([path]) != result.seen_sha256:
        raise DebiasQAError(
            f"{path} is missing or damaged, so the run's own questions cannot be kept out of a score. "
            "Restore it, or use the folder that `debiasqa publish` makes of the run."
        )
    record = read_record(path, _File)
    return Seen(frozenset(record.questions), frozenset(record.passages), frozenset(record.sets))


def _question_hash(question: str, passage: str) -> str:
    return _hash(question + _hash(passage))


def _hash(text: str) -> str:
    """Hash a text without regard to letter case, white space or Unicode form."""
    plain = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return hashlib.sha256(plain.encode(errors="surrogatepass")).hexdigest()[:16]
