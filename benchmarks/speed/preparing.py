"""How reading a file and cutting it into windows grows with the file."""

from __future__ import annotations

import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from transformers import AutoTokenizer

from benchmarks.speed.timing import Row
from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._windows.tokens import Tokens
from debiasqa._windows.windows import Windower, WindowShape


def growth(examples: Sequence[Example], model: str, scratch: str, questions: int, rounds: int) -> list[Row]:
    """Each measurement is a new process with an empty cache."""
    files = [_write(examples, count, scratch) for count in (questions, 10 * questions)]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with context.Pool(1, maxtasksperchild=1) as pool:
        small, large = zip(
            *([pool.apply(_prepare, (f, model)) for f in files] for _ in range(rounds)), strict=True
        )
    note = f"Preparing took {max(peak for _, peak in large) / 1e9:.2f} GB at the peak (target: under 3 GB)."
    times = ([seconds for seconds, _ in runs] for runs in (large, small))
    return [
        Row(
            f"Preparing {10 * questions:,} questions",
            f"{questions:,}",
            next(times),
            next(times),
            False,
            11,
            note,
        )
    ]


def _write(examples: Sequence[Example], count: int, scratch: str) -> Path:
    """Repeat the examples. Each repeat has its own passages, so that no work can be shared between them."""
    path = Path(scratch, f"{count}.jsonl")
    with path.open("w") as file:
        for number in range(count):
            repeat, index = divmod(number, len(examples))
            example = examples[index]
            answers = [
                {"text": example.context[start:end], "answer_start": start} for start, end in example.spans
            ]
            row = {"id": number, "question": example.question, "context": f"{example.context} {repeat}"}
            print(json.dumps(row | {"answers": answers}), file=file)
    return path


def _prepare(path: Path, model: str) -> tuple[float, int]:
    tokens = Tokens.of(AutoTokenizer.from_pretrained(model))
    with tempfile.TemporaryDirectory(dir=path.parent) as cache:
        os.environ["DEBIASQA_CACHE"] = cache
        began = time.perf_counter()
        Windower(tokens, WindowShape(384, 128, 64, 30)).cut(load(path).examples)
        seconds = time.perf_counter() - began
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
