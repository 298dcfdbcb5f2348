"""One row for each question, for error analysis."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from debiasqa._data.example import Example
from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.metrics import by_question
from debiasqa._util.files import write_text
from debiasqa._util.spreadsheet import as_csv

Rows = list[dict[str, Any]]


def analyse(
    name: str,
    examples: Sequence[Example],
    predictions: Mapping[str, str],
    scorer: str,
    scores: Mapping[str, float] | None = None,
) -> Rows:
    """Return one row for each question of the set `name`. `scores` are the model's own scores, by id."""
    scores = scores or {}
    results = by_question(examples, predictions, scorer)
    rows = []
    for example, (em, f1), passage in zip(examples, results, passage_numbers(examples), strict=True):
        rows.append(
            {
                "set": name,
                "id": example.id,
                "question": example.question,
                "answers": list(example.answers),
                "prediction": predictions.get(example.id),
                "em": 100 * em,
                "f1": 100 * f1,
                "answer_sentence": example.position,
                "score": scores.get(example.id),
                "passage": passage,
            }
        )
    return rows


def write_rows(path: Path, rows: Rows) -> None:
    """Write the rows as JSON Lines if the path ends in .jsonl, and otherwise as CSV."""
    if path.suffix.lower() == ".jsonl":
        write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
        return
    cells = [row | {"answers": json.dumps(row["answers"], ensure_ascii=False)} for row in rows]
    write_text(path, "\ufeff" + as_csv(cells))  # Excel needs the mark to read UTF-8.


def is_rows_file(path: Path) -> bool:
    """Tell whether a file starts as those of `write_rows` do."""
    with path.open("rb") as file:
        return file.read(40).startswith((b'{"set": ', "\ufeffset,id,question,answers,prediction".encode()))
