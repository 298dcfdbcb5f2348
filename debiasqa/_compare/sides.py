"""What is compared: the answers of a run, an evaluation or a predictions file, and their questions."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic

from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._data.memory import Data, InMemory, as_source
from debiasqa._data.sampling import fingerprint
from debiasqa._errors import DebiasQAError, first_line, some
from debiasqa._evaluation.predictions import read_predictions
from debiasqa._files import file_name
from debiasqa._runs.result import Result, read_result
from debiasqa._runs.spans import SetSpans, read_spans
from debiasqa._validation import validated


class Question(pydantic.BaseModel):
    """What a comparison needs of a row of the error analysis."""

    id: str
    question: str
    answers: list[str]
    prediction: str | None
    answer_sentence: str | None
    passage: pydantic.NonNegativeInt


@dataclass(frozen=True)
class Side:
    """One system's answers to one set."""

    name: str
    set: str
    ids: Sequence[str]
    texts: Mapping[str, str] | None = None
    """None where only offsets were stored, as in a `bench` cell."""
    questions: Sequence[Question] | None = None
    result: Result | None = None
    spans: SetSpans | None = None

    @property
    def sha256(self) -> str | None:
        return self.result.data[f"eval/{self.set}"].sha256 if self.result else None

    def answers(self, examples: Mapping[str, Example]) -> Mapping[str, str]:
        if self.texts is not None:
            return self.texts
        assert self.spans is not None
        places = zip(self.spans.ids, self.spans.starts, self.spans.ends, strict=True)
        return {id_: examples[id_].context[start or 0 : end or 0] for id_, start, end in places}


def read_sides(given: Data, label: str) -> list[Side]:
    """One for each evaluation set. `label` names answers that are held in memory."""
    source = as_source(given)
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    folder = path.parent if path.name == "result.json" and path.with_name("spans.json").exists() else path
    if isinstance(source, InMemory) or not folder.is_dir():
        texts = read_predictions(source)
        return [Side(label if isinstance(source, InMemory) else source, "", list(texts), texts)]
    if not (folder / "result.json").exists():
        raise DebiasQAError(
            f"{source} has no result.json. Pass a finished run, an evaluation or predictions."
        )
    result, sides = read_result(folder / "result.json"), []
    for name, spans in read_spans(folder / "spans.json").items():
        if f"eval/{name}" not in result.data:
            raise DebiasQAError(
                f"{folder / 'result.json'} is damaged: it does not describe the set '{name}'."
            )
        rows = folder / "questions" / f"{file_name(name)}.jsonl"
        questions = _read_questions(rows, spans.ids) if rows.exists() else None
        stored = {question.id: question.prediction or "" for question in questions} if questions else None
        sides.append(Side(source, name, spans.ids, stored, questions, result, spans))
    return sides


def pair(firsts: Sequence[Side], seconds: Sequence[Side]) -> list[tuple[Side, Side]]:
    """The sets that both have. If there is none, the error says how the likeliest two differ."""
    if not (firsts and seconds):
        raise DebiasQAError("One of the two was scored on no questions. Run `debiasqa evaluate` on it first.")
    pairs = [(a, b) for a in firsts for b in seconds]
    if same := [(a, b) for a, b in pairs if not _difference(a, b)]:
        return list({a.set or b.set: (a, b) for a, b in same}.values())
    a, b = max(pairs, key=lambda one: len(set(one[0].ids) & set(one[1].ids)))
    raise DebiasQAError(
        f"{a.name} and {b.name} answer different questions: {_difference(a, b)}. "
        "Evaluate both with the same --eval, --max-eval and --language."
    )


def read_examples(sides: Sequence[Side], data: Data | None, **how: Any) -> dict[str, Example]:
    """The sides' questions, from `data` or else from where a result says that they are."""
    results = [(side, side.result) for side in sides if side.result]
    if data is None and not results:
        raise DebiasQAError("Prediction files hold no gold answers. Pass their questions as --data.")
    settings = {key: result.config.get(key) for _, result in results[:1] for key in how} | {
        key: value for key, value in how.items() if value is not None
    }
    source = results[0][1].data[f"eval/{results[0][0].set}"].source if data is None else data
    try:
        corpus = load(source, on_invalid="skip", **{key: value for key, value in settings.items() if value})
    except DebiasQAError as error:
        raise DebiasQAError(f"{error}" + "\nPass the questions as --data." * (data is None)) from error
    known = {example.id: example for example in corpus.examples}
    if absent := [id_ for id_ in sides[0].ids if id_ not in known]:
        raise DebiasQAError(f"{corpus.name} lacks {len(absent):,} of the questions answered: {some(absent)}.")
    for side, _ in results:
        if fingerprint([known[id_] for id_ in side.ids]) != side.sha256:
            raise DebiasQAError(f"{corpus.name} has changed since {side.name} was scored on it.")
    return {id_: known[id_] for id_ in sides[0].ids}


def _difference(a: Side, b: Side) -> str | None:
    only = []
    for side, other in ((a, set(b.ids)), (b, set(a.ids))):
        if ids := [id_ for id_ in side.ids if id_ not in other]:
            only.append(f"only {side.name} has {len(ids):,} of them ({some(ids)})")
    if only:
        return ", and ".join(only)
    if a.sha256 and b.sha256 and a.sha256 != b.sha256:
        return "the ids agree, but the questions, passages, gold answers or their order differ"
    return None


def _read_questions(path: Path, ids: Sequence[str]) -> list[Question]:
    try:
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    except ValueError as error:
        raise DebiasQAError(f"{path} is damaged ({first_line(error)}).") from error
    questions = [validated(Question, row, lambda place: f"{path} is damaged: {place}") for row in rows]
    if [question.id for question in questions] != list(ids):
        raise DebiasQAError(f"{path} is damaged: it does not list the questions that were scored.")
    return questions
