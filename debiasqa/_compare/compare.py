"""`compare`: is B better than A, on which questions, and beyond chance?"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence, Set
from itertools import zip_longest
from typing import Any

import numpy as np

from debiasqa._compare.checks import check_answers, scores_of
from debiasqa._compare.sides import Side, pair, read_examples, read_runs
from debiasqa._compare.significance import t_test
from debiasqa._data.documents import total_documents
from debiasqa._data.example import Example
from debiasqa._data.memory import Data
from debiasqa._evaluation.analysis import analyse
from debiasqa._evaluation.own_slices import OwnSlices, members, read_slices, warn_of_absent
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._evaluation.scripts import check_script
from debiasqa._evaluation.slices import by_slice
from debiasqa._shortcuts.registry import DEFAULT_SHORTCUT
from debiasqa._store.result import FORMAT_VERSION
from debiasqa._store.stored import Question
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.validation import public

_log = logging.getLogger("debiasqa")


@public
def compare(
    a: Any,
    b: Any,
    *,
    data: Data | None = None,
    top: int = 10,
    language: str | None = None,
    scorer: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    slices: OwnSlices | None = None,
) -> dict[str, Any]:
    """The paired difference of B less A, by slice. Returns the document that `compare --json` prints.

    Each is a run folder, the `out` of `evaluate`, a `bench` cell, or predictions as `score` takes them.
    For several seeds, pass a list of folders, a pattern such as "runs/lm-*", or the folder that holds them.
    `data` gives the questions where neither has them. `top` is how many changed questions to list.
    `slices` are as in `score`.
    """
    if top < 0:
        raise DebiasQAError(f"`top` cannot be {top}. It counts questions.")
    own, systems = read_slices(slices), [read_runs(a, "A"), read_runs(b, "B")]
    firsts, seconds = (runs[0] for runs in systems)
    how = {"language": language, "columns": columns, "encoding": encoding}
    pairs, sets = pair(firsts, seconds, data, **how), {}
    if unpaired := [
        side.set for side in (*firsts, *seconds) if not any(side is s for one in pairs for s in one)
    ]:
        _log.warning("Not compared, as only one of the two has it: %s.", ", ".join(unpaired))
    results = [side.stored.result for side in pairs[0] if side.stored]
    named_scorer = scorer
    scorer = choose_scorer(
        language or "en", scorer or (results[0].scorer if results and not language else None)
    )
    if any(result.scorer != scorer for result in results):
        _log.warning("Both are scored again with the scorer %s.", scorer)
    warn_of_absent(own, {id_ for side, _ in pairs for id_ in side.ids})
    for sides in pairs:
        seeds = [
            sorted([side, *(pair([side], run, data, **how)[0][1] for run in runs[1:])], key=_seed)
            for side, runs in zip(sides, systems, strict=True)
        ]
        questions, examples = sides[0].questions or sides[1].questions, []
        if not questions or data is not None or any(side.texts is None for some in seeds for side in some):
            examples = read_examples(sides, data, **how)
            questions = [Question(**row) for row in analyse("", examples, {}, scorer)]
        if not results:
            check_script("The data", examples, language or "en", named_scorer)
        answers = [[_answers(side, examples, questions) for side in some] for some in seeds]
        first, second = (list(map(_seed, some)) for some in seeds)
        paired = first == second and len(set(first)) == len(first)
        documents = next(
            (side.stored.data.documents for side in sides if side.stored), total_documents(examples)
        )
        compared = _compared(questions, answers, scorer, top, own, paired) | {"documents": documents}
        sets[sides[0].set or sides[1].set or "data"] = compared | _seen(seeds)
    return {
        "format_version": FORMAT_VERSION,
        "a": ", ".join(run[0].name for run in systems[0]),
        "b": ", ".join(run[0].name for run in systems[1]),
        "runs": {"a": len(systems[0]), "b": len(systems[1])},
        "scorer": scorer,
        "shortcut": (results and results[0].config.get("shortcut")) or DEFAULT_SHORTCUT,
        "sets": sets,
    }


def _answers(side: Side, examples: Sequence[Example], questions: Sequence[Question]) -> Mapping[str, str]:
    texts = side.answers(examples)
    if side.stored:
        check_answers(side.stored, questions, texts)
    return texts


def _seen(seeds: Sequence[Sequence[Side]]) -> dict[str, Any]:
    """Tell what each system's training or calibration had read of the set."""
    seen: dict[str, dict[str, Any]] = {"all_seen": {}, "seen_left_out": {}, "saw_eval_inputs": {}}
    for system, sides in zip("ab", seeds, strict=True):
        runs = [side.stored for side in sides if side.stored]
        seen["all_seen"][system] = any(run.data.all_seen for run in runs)
        seen["seen_left_out"][system] = max((run.data.seen_left_out for run in runs), default=0)
        seen["saw_eval_inputs"][system] = any(run.result.saw_eval_inputs for run in runs)
    return seen


def _seed(side: Side) -> int:
    return (side.stored and side.stored.result.seed) or 0


def _compared(
    questions: Sequence[Question],
    answers: Sequence[Sequence[Mapping[str, str]]],
    scorer: str,
    top: int,
    own: Mapping[str, Set[str]],
    paired_seeds: bool,
) -> dict[str, Any]:
    """`answers` are by system and run. The questions that changed most are those of each one's first run."""
    # [runs, questions, EM and F1]
    a, b = (np.stack([scores_of(questions, texts, scorer) for texts in runs]) for runs in answers)

    def tested(numbers: list[int]) -> dict[str, Any]:
        passages = [questions[number].passage for number in numbers]
        return {"n": len(numbers)} | {
            metric: t_test(a[:, numbers, column], b[:, numbers, column], passages, paired_seeds=paired_seeds)
            if numbers
            else None
            for column, metric in enumerate(("em", "f1"))
        }

    slices = by_slice(
        [question.answer_sentence for question in questions],
        [bool(question.answers) for question in questions],
        tested,
        members(own, [question.id for question in questions]),
    )
    change = b[0, :, 1] - a[0, :, 1]
    # Gains and losses in turn, so that the list shows both.
    both = [
        [i for i in np.argsort(-sign * change, kind="stable")[:top] if sign * change[i] > 0]
        for sign in (1, -1)
    ]
    shown = [i for two in zip_longest(*both) for i in two if i is not None][:top]
    changed = [
        questions[i].model_dump(exclude={"prediction", "passage"})
        | {
            name: {"text": runs[0].get(questions[i].id), "f1": scores[0, i, 1].item()}
            for name, runs, scores in zip("ab", answers, (a, b), strict=True)
        }
        for i in sorted(shown, key=lambda i: -change[i])
    ]
    return slices | {"better": int((change > 0).sum()), "worse": int((change < 0).sum()), "changed": changed}
