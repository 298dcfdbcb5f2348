"""Scoring a file of answers, whatever system made it."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from debiasqa._data.corpus import load
from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.metrics import score_examples, scorer_name
from debiasqa._evaluation.predictions import read_predictions

FORMAT_VERSION = 1

_log = logging.getLogger("debiasqa")


def score(
    data: str | os.PathLike[str],
    predictions: str | os.PathLike[str] | Mapping[str, str],
    *,
    language: str = "en",
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
) -> dict[str, Any]:
    """Compute exact match and F1, overall and by answer position.

    Args:
        data: A file, or a Hub data set with a split.
        predictions: Answers by question id, as a mapping or a JSON file. "" means "no answer".
            A question without a prediction scores 0.
        language: Selects the sentence splitter and the scorer.
        columns: The data's own column names, by field.
        skip_invalid: Leave out rows that cannot be repaired, instead of stopping.

    Returns:
        The document that `debiasqa score --json` prints.

    Raises:
        DebiasQAError: A file cannot be used, or the two share no question id.
    """
    scorer = scorer_name(language)
    answers = read_predictions(predictions)
    corpus = load(data, language=language, columns=columns, on_invalid="skip" if skip_invalid else "stop")
    if not corpus.examples:
        raise DebiasQAError(f"{corpus.name} has no usable question. `debiasqa audit` lists its invalid rows.")
    missing = [example.id for example in corpus.examples if example.id not in answers]
    known = {example.id for example in corpus.examples} | {row.id for row in corpus.invalid}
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
    return {
        "format_version": FORMAT_VERSION,
        "language": language,
        "scorer": scorer,
        "missing": len(missing),
        "unknown": len(unknown),
        "repaired": corpus.repaired,
        "invalid": len(corpus.invalid),
        "invalid_rows": [{"id": row.id, "cause": row.cause} for row in corpus.invalid],
        "scores": {corpus.name: score_examples(corpus.examples, answers, language)},
    }


def _few(ids: Sequence[str]) -> str:
    return ", ".join(f"'{question[:80]}'" for question in ids[:3])
