"""The old pipeline, in a process of its own, because it needs another environment.

`OldPipeline` starts this file with that environment's Python, and sends it one line of JSON for each call.
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
from typing import Any


class OldPipeline:
    def __init__(self, python: str, model: str) -> None:
        self._process = subprocess.Popen(
            [python, __file__, model], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def call(self, threads: int = 2, **arguments: Any) -> tuple[Any, float]:
        """Return what the pipeline returns, and the seconds that it took."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        print(json.dumps([threads, arguments]), file=self._process.stdin, flush=True)
        returned, seconds = json.loads(self._process.stdout.readline())
        return returned, seconds

    def close(self) -> None:
        self._process.communicate()


def _serve(model: str) -> None:
    import torch
    import transformers

    task: Any = "question-answering"
    pipeline = transformers.pipeline(task, model=model, device="cpu")
    for line in sys.stdin:
        threads, arguments = json.loads(line)
        torch.set_num_threads(threads)
        began = time.perf_counter()
        returned = pipeline(**arguments)
        print(json.dumps([returned, time.perf_counter() - began]), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
