"""The server under many clients, beside `answer_many` on the same questions."""

from __future__ import annotations

import http.client
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import debiasqa
from debiasqa import Example

_CLIENTS = 16
_ROUNDS = 4


@contextmanager
def server(model: str, python: str = sys.executable) -> Iterator[tuple[int, int]]:
    """Run `debiasqa serve`, and yield its port and its process id."""
    command = [python, "-I", "-m", "debiasqa", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert child.stderr
            line = next((line for line in child.stderr if line.startswith("Serving at")), None)
            if line is None:
                raise RuntimeError(f"`debiasqa serve {model}` did not start.")
            yield int(line.rpartition(":")[2]), child.pid
        finally:
            child.terminate()


def ask(port: int, example: Example) -> tuple[int, Any]:
    """Send a question to the server, and return the status and the reply."""
    body = json.dumps({"inputs": {"question": example.question, "context": example.context}})
    return _request(port, "POST", "/", body)


def _request(port: int, method: str, path: str, body: str | None = None) -> tuple[int, Any]:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read())


def under_load(model: str, examples: Sequence[Example]) -> dict[str, Any]:
    """Time the server and `answer_many`, which take turns on parts of the questions."""
    answerer = debiasqa.Answerer(model)
    seconds = {"server": 0.0, "answer_many": 0.0}
    replies, health, memory = [], [], []
    parts = [examples[start::_ROUNDS] for start in range(_ROUNDS)]
    with server(model) as (port, pid), ThreadPoolExecutor(_CLIENTS) as clients:
        alone = [ask(port, example) for part in parts for example in part]
        answerer.answer_many((e.question, e.context) for e in examples[:4])  # A warm-up.
        for part in parts:
            began = time.perf_counter()
            pending = [clients.submit(ask, port, example) for example in part]
            while wait(pending, timeout=0.25).not_done:
                asked = time.perf_counter()
                _request(port, "GET", "/health")
                health.append(1000 * (time.perf_counter() - asked))
            seconds["server"] += time.perf_counter() - began
            replies += [reply.result() for reply in pending]
            memory.append(_resident_megabytes(pid))
            began = time.perf_counter()
            answerer.answer_many((e.question, e.context) for e in part)
            seconds["answer_many"] += time.perf_counter() - began
    return {
        "errors": sum(status != 200 for status, _ in replies),
        "same as alone": sum(a == b for a, b in zip(alone, replies, strict=True)),
        "MB after each round": memory,
        "health ms, median and most": np.percentile(health, [50, 100]).round(1).tolist() if health else None,
        "questions a second": {name: round(len(examples) / taken, 2) for name, taken in seconds.items()},
    }


def _resident_megabytes(pid: int) -> int:
    """Return the memory that a process holds. It works on Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    [kilobytes] = re.findall(r"VmRSS:\s*(\d+)", status)
    return int(kilobytes) // 1024
