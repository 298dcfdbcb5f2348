"""Reading back what a run, an evaluation or a `bench` cell answered, and on which questions."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pydantic
from filelock import FileLock

from debiasqa._data.by_text import scored_hash, text_ids, to_score
from debiasqa._data.corpus import Corpus, load
from debiasqa._data.distractors import with_distractors
from debiasqa._data.example import Example
from debiasqa._data.memory import Data
from debiasqa._data.sampling import fingerprint
from debiasqa._data.sources import is_local
from debiasqa._shortcuts.registry import ranked
from debiasqa._store.folder import RunFolder
from debiasqa._store.result import DataRecord, Result
from debiasqa._store.settings import READING
from debiasqa._store.spans import SetSpans, read_spans
from debiasqa._util.errors import DebiasQAError, first_line, some
from debiasqa._util.files import write_json, write_text
from debiasqa._util.source_file import names_a_file
from debiasqa._util.validation import validated

MODELS = "models"
"""A suite's folder of trained models, beside its results. Git is told to leave it out."""
_SOURCES = f"{MODELS}/sources.json"
_TEXTS = pydantic.TypeAdapter(dict[str, str])


class Question(pydantic.BaseModel):
    """A row of the error analysis, without its scores."""

    id: str
    question: str
    answers: list[str]
    prediction: str | None
    answer_sentence: str | None
    passage: pydantic.NonNegativeInt


def rows_checksum(rows: Iterable[Mapping[str, Any]]) -> str:
    """Hash the columns of the error analysis that come from the data."""
    columns = ("id", "question", "answers", "answer_sentence", "passage")
    table = [[row[column] for column in columns] for row in rows]
    return hashlib.sha256(json.dumps(table).encode()).hexdigest()


@dataclass(frozen=True)
class StoredSet:
    """One result's answers to one evaluation set."""

    folder: RunFolder
    result: Result
    name: str
    spans: SetSpans

    @property
    def data(self) -> DataRecord:
        """Return the result's record of this evaluation set."""
        return self.result.data[f"eval/{self.name}"]

    def read_data(self, source: Data | None, read: Callable[..., Corpus] = load, **given: Any) -> Corpus:
        """Read `source`, or else the set's own data, with the result's settings unless others are given."""
        config = self.result.config | {key: value for key, value in given.items() if value}
        how = {key: config[key] for key in READING if config.get(key)}
        how["split"] = config["split"]  # Here None is a value too.
        return read(self._source() if source is None else source, on_invalid="skip", **how)

    def _source(self) -> str:
        """Return where the set's data lies."""
        if self.result.cell is None:
            return self.data.source
        # A cell can be published, so it names its data without the path. Its suite's folder has that.
        suite_folder = self.folder.path.resolve().parent.parent.parent
        return _read_sources(suite_folder).get(self.data.whole_sha256, self.data.source)

    def examples(self, corpus: Corpus) -> list[Example]:
        """Return the questions that were answered, in their slices. Any other data is refused."""
        examples = self._found_by_text(corpus) if self.spans.text_ids else self._found_by_id(corpus)
        if examples is None:
            raise DebiasQAError(
                f"{corpus.name} has changed since {self.folder.path} was scored on it: "
                "the questions are not the ones that it records."
            )
        shortcut = self.result.config.get("shortcut")
        if shortcut and names_a_file(shortcut):
            raise DebiasQAError(
                f"{self.folder.path} ranks by a shortcut in a file, which is not run for a stored result. "
                "Install the shortcut as a package, and evaluate again."
            )
        return ranked(examples, shortcut, by_lot=self.result.ties_by_lot)

    def _found_by_id(self, corpus: Corpus) -> list[Example] | None:
        """Find the questions by their ids. Returns None if they are not the ones that were scored."""
        examples = answered(corpus, self.spans.ids)
        distractors = self.result.config.get("distractors")
        if distractors:
            examples = with_distractors(examples, distractors, corpus.examples)
        return examples if fingerprint(examples) == self.data.sha256 else None

    def _found_by_text(self, corpus: Corpus) -> list[Example] | None:
        """Find a cell's questions in any copy of their source, and give them the ids that the cell has."""
        if self.result.cell and self.result.cell.draw == "text":
            by_text_id = {example.id: example for example in to_score(corpus.examples)[0]}
        else:
            by_text_id = dict(zip(text_ids(corpus.examples), corpus.examples, strict=True))
        examples = [by_text_id[name] for name in self.spans.text_ids if name in by_text_id]
        if len(examples) < len(self.spans.ids) or scored_hash(examples) != self.data.text_sha256:
            return None
        return [replace(example, id=id_) for example, id_ in zip(examples, self.spans.ids, strict=True)]

    def texts(self, examples: Sequence[Example]) -> dict[str, str]:
        """Recover the answers, by id. A question whose reply failed has none."""
        generated = self._generated()
        failed = set(self.spans.failed)
        texts = {}
        for example, start, end in zip(examples, self.spans.starts, self.spans.ends, strict=True):
            if example.id in failed:
                continue
            if (start, end) == (None, None):
                texts[example.id] = generated.get(example.id, "")
            elif start is not None and end is not None and start <= end <= len(example.context):
                texts[example.id] = example.context[start:end]
            else:
                raise DebiasQAError(f"The stored answer to '{example.id}' is no span of the passage.")
        return texts

    def _generated(self) -> dict[str, str]:
        """Read the answers that are no span of the passage, by id."""
        if not self.spans.generated:
            return {}
        try:
            return _TEXTS.validate_json(self.folder.predicted(self.name).read_bytes())
        except (OSError, ValueError) as error:
            raise DebiasQAError(
                f"The generated answers in {self.folder.predicted(self.name)} are missing or damaged."
            ) from error

    def questions(self) -> list[Question] | None:
        """Read the rows of the error analysis. Returns None if there are none, as in a `bench` cell."""
        path = self.folder.questions(self.name)
        if not path.exists():
            return None
        try:
            rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        except ValueError as error:
            raise DebiasQAError(f"{path} is damaged ({first_line(error)}).") from error
        questions = [validated(Question, row, lambda place: f"{path} is damaged: {place}") for row in rows]
        if [question.id for question in questions] != self.spans.ids:
            raise DebiasQAError(f"{path} is damaged: it does not list the questions that were scored.")
        if self.data.rows_sha256 not in (None, rows_checksum(rows)):
            raise DebiasQAError(f"{path} has changed since it was written. Restore it, or evaluate again.")
        return questions


def read_sets(folder: RunFolder, result: Result) -> list[StoredSet]:
    """Read the answers to each evaluation set. A model that a suite trained has none."""
    by_name = read_spans(folder.spans)
    for name in (*by_name, *result.scores):
        if not (name in by_name and name in result.scores and f"eval/{name}" in result.data):
            raise DebiasQAError(f"{folder.path} is damaged: it has no scores, spans or data for '{name}'.")
    return [StoredSet(folder, result, name, spans) for name, spans in by_name.items()]


def stored_split(out: Path, sets: Iterable[str]) -> dict[str, Any]:
    """Return the `split` of a suite's stored results on these sets, as a setting, if they share one.

    A suite that was stopped before its first result has only its models to go by.
    """
    results = [file for name in sets for file in (out / name).glob("*/*/result.json")]
    has_other_results = any(out.glob("*/*/*/result.json"))
    manifests = [] if has_other_results else list(out.glob(f"{MODELS}/*/run.json"))
    splits = set()
    for file in (*results, *manifests):
        with suppress(DebiasQAError):  # Damage is reported with its cell.
            folder = RunFolder(file.parent)
            record = folder.read_result() if file == folder.result else folder.read_manifest()
            splits.add(record.config["split"])
    return {"split": splits.pop()} if len(splits) == 1 else {}


def note_sources(out: Path, sources: Mapping[str, str]) -> None:
    """Keep where a suite's evaluation sets lie, by their hashes."""
    write_text(out / MODELS / ".gitignore", "*\n")
    with FileLock(out / f"{_SOURCES}.lock"):
        write_json(out / _SOURCES, _read_sources(out) | dict(sources))


def _read_sources(out: Path) -> dict[str, str]:
    """Read where a suite's evaluation sets lie, leaving out those that are gone."""
    with suppress(OSError, ValueError):
        sources = _TEXTS.validate_json((out / _SOURCES).read_bytes())
        return {sha256: path for sha256, path in sources.items() if is_local(path)}
    return {}


def answered(corpus: Corpus, ids: Sequence[str]) -> list[Example]:
    """Return the examples with these ids, in their order. An id that the corpus lacks is an error."""
    by_id = {example.id: example for example in corpus.examples}
    absent = [id_ for id_ in ids if id_ not in by_id]
    if absent:
        raise DebiasQAError(f"{corpus.name} lacks {len(absent):,} of the questions answered: {some(absent)}.")
    return [by_id[id_] for id_ in ids]
