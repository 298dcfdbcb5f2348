"""`compare`: is B better than A, on which questions, and beyond chance?"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from debiasqa._compare.checks import check_answers
from debiasqa._compare.difference import compare_answers
from debiasqa._compare.pairing import QuestionSource, pair_sets
from debiasqa._compare.sides import Run, Side, read_runs
from debiasqa._data.documents import total_documents
from debiasqa._data.example import Example
from debiasqa._data.fields import Fields
from debiasqa._data.memory import Data
from debiasqa._data.sentences import Split
from debiasqa._evaluation.analysis import analyse
from debiasqa._evaluation.own_slices import OwnSlices, read_slices, warn_of_absent
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._evaluation.scripts import check_script
from debiasqa._shortcuts.registry import DEFAULT_SHORTCUT
from debiasqa._store.result import Result
from debiasqa._store.stored import Question
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.validation import public

_log = logging.getLogger("debiasqa")

_REPORT_FORMAT = 1
"""The version of the layout of the document that `compare` returns."""


@public
def compare(
    a: Any,
    b: Any,
    *,
    data: Data | None = None,
    top: int = 10,
    language: str | None = None,
    split: Split | None = None,
    fields: Fields | None = None,
    scorer: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    slices: OwnSlices | None = None,
) -> dict[str, Any]:
    """Test whether system B scores better than system A on the same questions, overall and by slice.

    Args:
        a: A run folder, the `out` of `evaluate`, a `bench` cell, or predictions as `score` takes them. For
            several seeds, pass a list of folders, a pattern such as "runs/lm-*", or the folder that holds
            them.
        b: The other system, in any of those forms.
        data: The questions, where neither system has them.
        top: How many of the questions that changed most to list.
        language: The language of the data. Without it, that of the stored result is used, or else English.
        split: What counts as a sentence in `data`, as in `score`. Without it, the stored result's is used.
        fields: The fields of `data`, as in `score`. Without them, the stored result's are used.
        scorer: How answers are matched. Without it, that of `language` or of the stored result is used.
        columns: The names of the columns of `data`, as in `score`.
        encoding: The text encoding of `data`.
        slices: Your own slices, as in `score`.

    Returns:
        The document that `compare --json` prints. Under `sets`, each slice of each evaluation set has B's EM,
        F1 and strict match minus A's, with a 95% interval and a p-value.

    Example:
        ```python
        report = debiasqa.compare("runs/plain", "runs/debiased")
        for name, slices in report["sets"].items():
            f1 = slices["all"]["f1"]
            print(name, f1["difference"], f1["low"], f1["high"], f1["p_value"])
        ```
    """
    if top < 0:
        raise DebiasQAError(f"`top` cannot be {top}. It counts questions.")
    own_slices = read_slices(slices)
    a_runs, b_runs = read_runs(a, "A"), read_runs(b, "B")
    source = QuestionSource(data, language, split, fields, columns, encoding)

    pairs = pair_sets(a_runs[0], b_runs[0], source)
    _warn_of_unpaired([*a_runs[0], *b_runs[0]], pairs)
    results = [side.stored.result for side in pairs[0] if side.stored]
    chosen_scorer = _choose_scorer(results, language, scorer)
    warn_of_absent(own_slices, {id_ for side, _ in pairs for id_ in side.ids})

    sets = {}
    for a_side, b_side in pairs:
        a_seeds = _with_other_seeds(a_side, a_runs[1:], source)
        b_seeds = _with_other_seeds(b_side, b_runs[1:], source)
        questions, examples = a_side.questions or b_side.questions, []
        only_has_offsets = any(side.texts is None for side in (*a_seeds, *b_seeds))
        if not questions or data is not None or only_has_offsets:
            examples = source.read_examples(a_side, b_side)
            questions = [Question(**row) for row in analyse("", examples, {}, chosen_scorer)]
        if not results:
            check_script("The data", examples, language or "en", scorer)

        compared = compare_answers(
            questions,
            [_checked_answers(side, examples, questions) for side in a_seeds],
            [_checked_answers(side, examples, questions) for side in b_seeds],
            scorer=chosen_scorer,
            top=top,
            own_slices=own_slices,
            paired_seeds=_have_same_seeds(a_seeds, b_seeds),
        )
        stored = a_side.stored or b_side.stored
        compared["documents"] = stored.data.documents if stored else total_documents(examples)
        sets[a_side.set_name or b_side.set_name or "data"] = compared | _seen(a_seeds, b_seeds)

    shortcut = results[0].config.get("shortcut") if results else None
    return {
        "format_version": _REPORT_FORMAT,
        "a": ", ".join(run[0].name for run in a_runs),
        "b": ", ".join(run[0].name for run in b_runs),
        "runs": {"a": len(a_runs), "b": len(b_runs)},
        "scorer": chosen_scorer,
        "shortcut": shortcut or DEFAULT_SHORTCUT,
        "sets": sets,
    }


def _warn_of_unpaired(sides: Sequence[Side], pairs: Sequence[tuple[Side, Side]]) -> None:
    paired = {(side.name, side.set_name) for pair in pairs for side in pair}
    names = [side.set_name for side in sides if (side.name, side.set_name) not in paired]
    if names:
        _log.warning("Not compared, as only one of the two has it: %s.", ", ".join(names))


def _choose_scorer(results: Sequence[Result], language: str | None, scorer: str | None) -> str:
    """Take the scorer or the language that the user named, or else the first result's scorer."""
    if results and not scorer and not language:
        scorer = results[0].scorer
    chosen = choose_scorer(language or "en", scorer)
    if any(result.scorer != chosen for result in results):
        _log.warning("Both are scored again with the scorer %s.", chosen)
    return chosen


def _with_other_seeds(side: Side, other_runs: Sequence[Run], source: QuestionSource) -> list[Side]:
    """Return a side and the other runs' answers to the same set, in the order of their seeds."""
    sides = [side]
    for run in other_runs:
        _, other = pair_sets([side], run, source)[0]
        sides.append(other)
    return sorted(sides, key=lambda one: one.seed)


def _have_same_seeds(a_sides: Sequence[Side], b_sides: Sequence[Side]) -> bool:
    """Tell whether each run of A has exactly one partner in B with its seed."""
    seeds = [side.seed for side in a_sides]
    return seeds == [side.seed for side in b_sides] and len(set(seeds)) == len(seeds)


def _checked_answers(
    side: Side, examples: Sequence[Example], questions: Sequence[Question]
) -> Mapping[str, str]:
    texts = side.answers(examples)
    if side.stored:
        check_answers(side.stored, questions, texts)
    return texts


def _seen(a_sides: Sequence[Side], b_sides: Sequence[Side]) -> dict[str, Any]:
    """Tell what each system's training or calibration had read of the set."""
    seen: dict[str, dict[str, Any]] = {"all_seen": {}, "seen_left_out": {}, "saw_eval_inputs": {}}
    for system, sides in (("a", a_sides), ("b", b_sides)):
        runs = [side.stored for side in sides if side.stored]
        seen["all_seen"][system] = any(run.data.all_seen for run in runs)
        seen["seen_left_out"][system] = max((run.data.seen_left_out for run in runs), default=0)
        seen["saw_eval_inputs"][system] = any(run.result.saw_eval_inputs for run in runs)
    return seen
