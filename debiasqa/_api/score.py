"""Scoring a file of answers, whatever system made it."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from debiasqa._data.corpus import load
from debiasqa._data.documents import total_documents
from debiasqa._data.fields import Fields
from debiasqa._data.memory import Data
from debiasqa._data.sentences import Split
from debiasqa._evaluation.analysis import analyse, find_starts, write_rows
from debiasqa._evaluation.metrics import score_examples
from debiasqa._evaluation.own_slices import OwnSlices, members, read_slices, warn_of_absent
from debiasqa._evaluation.predictions import in_order_of, read_predictions
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._evaluation.scripts import check_script
from debiasqa._shortcuts.registry import DEFAULT_SHORTCUT, ranked
from debiasqa._store.folder import rows_path
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.validation import public

FORMAT_VERSION = 1

_log = logging.getLogger("debiasqa")


@public
def score(
    data: Data,
    predictions: Data,
    *,
    language: str = "en",
    split: Split = "auto",
    fields: Fields | None = None,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
    scorer: str | None = None,
    encoding: str | None = None,
    shortcut: str = DEFAULT_SHORTCUT,
    rows: str | os.PathLike[str] | None = None,
    slices: OwnSlices | None = None,
) -> dict[str, Any]:
    """Compute exact match, F1 and the strict match: overall, by answer position and by repeated question.

    Args:
        data: A file, a Hub data set with a split, a DataFrame, a Dataset or a list of dicts.
        predictions: Answers by question id, as a JSON file, a dict or a list. A list without ids is in
            the order of the questions. "" means "no answer". A question without a prediction scores 0.
        language: The language of the text. It selects the sentence splitter and the scorer.
        split: What counts as a sentence: "auto", "sentences" or "lines".
        fields: The columns that hold the answers, in a table with one row for each document.
        columns: The data's own column names, by field.
        skip_invalid: Leave out rows that cannot be repaired, instead of stopping.
        scorer: Another scorer than the language's, such as "squad" or "strict".
        encoding: The encoding of the data's file. Unless given, it is detected.
        shortcut: What ranks the sentences for the slices, such as "overlap".
        rows: A .csv or .jsonl file, which gets one row for each question.
        slices: Your own slices, by name. Each is a list of question ids, or a JSON file that holds one.

    Returns:
        The document that `debiasqa score --json` prints.

    Raises:
        DebiasQAError: A file cannot be used, or the two share no question id.

    Example:
        ```python
        result = debiasqa.score("dev.json", "predictions.json")
        scores = result["scores"]["dev"]
        print(scores["first"]["f1"], scores["later"]["f1"])
        ```
    """
    rows_file = rows_path(rows)
    scorer_name = choose_scorer(language, scorer)
    own_slices = read_slices(slices)
    corpus = load(
        data,
        language=language,
        split=split,
        fields=fields,
        columns=columns,
        on_invalid="skip" if skip_invalid else "stop",
        encoding=encoding,
    )
    if not corpus.examples:
        raise DebiasQAError(f"{corpus.name} has no usable question. `debiasqa audit` lists its invalid rows.")
    check_script(corpus.name, corpus.examples, language, scorer)
    ids = [example.id for example in corpus.examples]
    warn_of_absent(own_slices, set(ids))
    answers = read_predictions(in_order_of(data, predictions, ids), None if corpus.invalid else ids)
    missing = [question for question in ids if question not in answers]
    known = set(ids) | {row.id for row in corpus.invalid}
    unknown = [question for question in answers if question not in known]
    if len(missing) == len(corpus.examples):
        raise DebiasQAError(
            f"No prediction is for a question of {corpus.name}. Its ids look like {_few(missing)}, and the "
            f"predictions' like {_few(list(answers))}. Pass the data that the predictions were made for."
        )
    if missing:
        _log.warning(
            f"{corpus.name}: {len(missing):,} of {len(corpus.examples):,} questions have no prediction and "
            f"score 0, such as {_few(missing)}."
        )
    if unknown:
        _log.warning(
            f"{len(unknown):,} of {len(answers):,} predictions are for no question of {corpus.name} and are "
            f"ignored, such as {_few(unknown)}."
        )
    examples = ranked(corpus.examples, shortcut)
    if rows_file:
        starts = find_starts(examples, answers)
        write_rows(rows_file, analyse(corpus.name, examples, answers, scorer_name, starts=starts))
    return {
        "format_version": FORMAT_VERSION,
        "language": language,
        "scorer": scorer_name,
        "shortcut": shortcut,
        "documents": total_documents(examples),
        "missing": len(missing),
        "unknown": len(unknown),
        "repaired": corpus.repaired,
        "invalid": len(corpus.invalid),
        "invalid_rows": [{"id": row.id, "cause": row.cause} for row in corpus.invalid],
        "scores": {corpus.name: score_examples(examples, answers, scorer_name, members(own_slices, ids))},
    }


def _few(ids: Sequence[str]) -> str:
    """Quote the first three ids for a message."""
    return ", ".join(f"'{question[:80]}'" for question in ids[:3])
