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
from typing import NamedTuple

from transformers import AutoTokenizer

from benchmarks.speed.timing import Row
from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._windows.tokens import Tokens
from debiasqa._windows.windows import Windower, WindowShape

_SHAPE = WindowShape(max_length=384, advance=128, max_question=64, max_answer=30)


class _Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def growth(examples: Sequence[Example], model: str, scratch: str, questions: int, rounds: int) -> list[Row]:
    """Time a file against one ten times its size, each time in a new process with an empty cache."""
    small_file = _write(examples, questions, scratch)
    large_file = _write(examples, 10 * questions, scratch)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    small, large = [], []
    with context.Pool(1, maxtasksperchild=1) as pool:
        for _ in range(rounds):
            small.append(pool.apply(_prepare, (small_file, model)))
            large.append(pool.apply(_prepare, (large_file, model)))
    peak = max(cost.peak_bytes for cost in large)
    return [
        Row(
            f"Preparing {10 * questions:,} questions",
            f"{questions:,}",
            ours=[cost.seconds for cost in large],
            theirs=[cost.seconds for cost in small],
            speedup=False,
            target=11,
            note=f"Preparing took {peak / 1e9:.2f} GB at the peak (target: under 3 GB).",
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


def _prepare(path: Path, model: str) -> _Cost:
    tokens = Tokens.of(AutoTokenizer.from_pretrained(model))
    with tempfile.TemporaryDirectory(dir=path.parent) as cache:
        os.environ["DEBIASQA_CACHE"] = cache
        began = time.perf_counter()
        Windower(tokens, _SHAPE).cut(load(path).examples)
        seconds = time.perf_counter() - began
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return _Cost(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit)
