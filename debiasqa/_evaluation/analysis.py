"""One row for each question, for error analysis."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from debiasqa._data.example import Example
from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.metrics import mark_each
from debiasqa._util.files import write_text
from debiasqa._util.spreadsheet import as_csv

Rows = list[dict[str, Any]]


def analyse(
    name: str,
    examples: Sequence[Example],
    predictions: Mapping[str, str],
    scorer: str,
    scores: Mapping[str, float] | None = None,
    starts: Mapping[str, int | None] | None = None,
) -> Rows:
    """Return one row for each question of the set `name`.

    `scores` are the model's own scores, and `starts` are its answers' offsets in the context, both by id.
    """
    scores, starts = scores or {}, starts or {}
    results = mark_each(examples, predictions, scorer)
    rows = []
    for example, marks, passage in zip(examples, results, passage_numbers(examples), strict=True):
        start = starts.get(example.id)
        rows.append(
            {
                "set": name,
                "id": example.id,
                "question": example.question,
                "answers": list(example.answers),
                "prediction": predictions.get(example.id),
                "em": 100 * marks.em,
                "f1": 100 * marks.f1,
                "answer_sentence": example.position,
                "score": scores.get(example.id),
                "passage": passage,
                "strict": 100 * marks.strict,
                "predicted_sentence": None if start is None else example._position(start),
            }
        )
    return rows


def find_starts(examples: Sequence[Example], predictions: Mapping[str, str]) -> dict[str, int]:
    """Find where each predicted text starts in its context, unless it occurs at several positions or none."""
    starts = {}
    for example in examples:
        text = predictions.get(example.id, "").strip()
        if text:
            found = [match.start() for match in re.finditer(re.escape(text), example.context)]
            if len({example._position(start) for start in found}) == 1:
                starts[example.id] = found[0]
    return starts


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
