"""`compare`: is B better than A, on which questions, and beyond chance?"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from debiasqa._compare.sides import pair, read_examples, read_sides
from debiasqa._data.documents import total_documents
from debiasqa._data.memory import Data
from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.analysis import analyse
from debiasqa._evaluation.intervals import Bootstrap, Floats, p_value
from debiasqa._evaluation.metrics import score_answer
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._evaluation.slices import by_slice
from debiasqa._shortcuts.registry import DEFAULT_SHORTCUT
from debiasqa._store.result import FORMAT_VERSION
from debiasqa._store.stored import Question
from debiasqa._validation import public

_log = logging.getLogger("debiasqa")


@public
def compare(
    a: Data,
    b: Data,
    *,
    data: Data | None = None,
    top: int = 10,
    language: str | None = None,
    scorer: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """The paired difference of B less A, by slice. Returns the document that `compare --json` prints.

    Each is a run folder, the `out` of `evaluate`, a `bench` cell, or predictions as `score` takes them.
    `data` gives the questions where neither has them. `top` is how many changed questions to list.
    """
    if top < 0:
        raise DebiasQAError(f"`top` cannot be {top}. It counts questions.")
    firsts, seconds = read_sides(a, "A"), read_sides(b, "B")
    how = {"language": language, "columns": columns, "encoding": encoding}
    pairs, sets = pair(firsts, seconds, data, **how), {}
    if unpaired := [
        side.set for side in (*firsts, *seconds) if not any(side is s for one in pairs for s in one)
    ]:
        _log.warning("Not compared, as only one of the two has it: %s.", ", ".join(unpaired))
    results = [side.stored.result for side in pairs[0] if side.stored]
    scorer = choose_scorer(
        language or "en", scorer or (results[0].scorer if results and not language else None)
    )
    if any(result.scorer != scorer for result in results):
        _log.warning("Both are scored again with the scorer %s.", scorer)
    for sides in pairs:
        questions, examples = sides[0].questions or sides[1].questions, []
        if not questions or data is not None or any(side.texts is None for side in sides):
            examples = read_examples(sides, data, **how)
            questions = [Question(**row) for row in analyse("", examples, {}, scorer)]
        answers = [side.answers(examples) for side in sides]
        documents = next(
            (side.stored.data.documents for side in sides if side.stored), total_documents(examples)
        )
        compared = _compared(questions, answers, scorer, top) | {"documents": documents}
        sets[sides[0].set or sides[1].set or "data"] = compared
    return {
        "format_version": FORMAT_VERSION,
        "a": firsts[0].name,
        "b": seconds[0].name,
        "scorer": scorer,
        "shortcut": (results and results[0].config.get("shortcut")) or DEFAULT_SHORTCUT,
        "sets": sets,
    }


def _compared(
    questions: Sequence[Question], answers: Sequence[Mapping[str, str]], scorer: str, top: int
) -> dict[str, Any]:
    squad_v2 = any(not question.answers for question in questions)
    scores = 100 * np.array(  # [questions, systems, EM and F1]
        [
            [score_answer(texts[q.id], q.answers, scorer, squad_v2=squad_v2) for texts in answers]
            for q in questions
        ]
    )
    slices = by_slice(
        [question.answer_sentence for question in questions],
        [bool(question.answers) for question in questions],
        lambda numbers: _slice(scores[numbers], [questions[n].passage for n in numbers]),
    )
    change = scores[:, 1, 1] - scores[:, 0, 1]
    # Gains and losses in turn, so that the list shows both.
    both = [
        [i for i in np.argsort(-sign * change, kind="stable")[:top] if sign * change[i] > 0]
        for sign in (1, -1)
    ]
    shown = [i for two in zip_longest(*both) for i in two if i is not None][:top]
    changed = [
        questions[i].model_dump(exclude={"prediction", "passage"})
        | {
            name: {"text": texts[questions[i].id], "f1": scores[i, n, 1].item()}
            for n, (name, texts) in enumerate(zip("ab", answers, strict=True))
        }
        for i in sorted(shown, key=lambda i: -change[i])
    ]
    return slices | {"better": int((change > 0).sum()), "worse": int((change < 0).sum()), "changed": changed}


def _slice(scores: Floats, passages: list[int]) -> dict[str, Any]:
    summary: dict[str, Any] = {"n": len(scores), "em": None, "f1": None}
    if not len(scores):
        return summary
    differences = scores[:, 1] - scores[:, 0]
    bootstrap = Bootstrap(differences, passages)
    for column, metric in enumerate(("em", "f1")):
        (a, b), margin = scores[..., column].mean(0).tolist(), bootstrap.margin(column)
        summary[metric] = {
            "a": a,
            "b": b,
            "difference": b - a,
            "low": max(b - a - margin, -100.0),
            "high": min(b - a + margin, 100.0),
            "p_value": p_value(differences[:, column], passages),
        }
    return summary
