"""The folder that a run writes. Only the main process touches it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import Tensor

from debiasqa._errors import DebiasQAError
from debiasqa._files import PARTIAL, remove, write_json
from debiasqa._modeling.pretrained import Pretrained
from debiasqa._modeling.tensors import atomic_tensors, write_tensors
from debiasqa._runs.result import FORMAT_VERSION, Result, read_versioned
from debiasqa._runs.spans import SetSpans, write_spans
from debiasqa._training.runtime import Runtime

_LOCK = ".lock"


class RunFolder:
    """`run.json` marks a run as begun, and `result.json`, written last, as finished."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.begun = path / "run.json"
        self.checkpoint = path / "checkpoint.safetensors"
        self.model = path / "model"
        self.plugin_state = path / "plugins.safetensors"
        self.spans = path / "spans.json"
        self.result = path / "result.json"

    def check_free(self, *, resume: bool = False) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise DebiasQAError(f"{self.path} is a file. Pass a folder as --out.")
        if self.begun.exists():
            if not resume:
                raise DebiasQAError(
                    f"{self.path} already holds a run. Choose another --out, or use `run --resume`."
                )
        elif taken := [
            p
            for p in (self.result, self.model, self.plugin_state, self.checkpoint, self.path / "predictions")
            if p.exists()
        ]:
            raise DebiasQAError(f"{self.path} already holds {taken[0].name}. Choose another --out.")

    @contextmanager
    def claimed(self, runtime: Runtime, *, resume: bool = False) -> Iterator[None]:
        """Hold the folder against other runs. The system frees the lock if this process is killed."""
        lock = FileLock(self.path / _LOCK, blocking=False)

        def claim() -> None:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock.acquire()
            except Timeout as error:
                raise DebiasQAError(f"Another run is writing {self.path}. Choose another --out.") from error
            except OSError as error:
                raise DebiasQAError(
                    f"Cannot write to {self.path}: {error.strerror}. Choose another --out."
                ) from error
            self.check_free(resume=resume)
            for draft in self.path.rglob(f"{PARTIAL}*"):
                remove(draft)

        try:
            runtime.on_main(claim)
            yield
        finally:
            lock.release()

    def begin(self, config: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
        """Record what decides this run's result. If the run has begun before, that must not have changed."""
        if not self.begun.exists():
            write_json(self.begun, {"format_version": FORMAT_VERSION, "config": config, "identity": identity})
            return
        before, now = read_versioned(self.begun).get("identity", {}), json.loads(json.dumps(identity))
        if changed := [key for key in before | now if before.get(key) != now.get(key)]:
            lines = "".join(
                f"\n  {key} was {before.get(key)!r}, and is now {now.get(key)!r}" for key in changed
            )
            raise DebiasQAError(
                f"Cannot resume {self.path}, because the configuration changed:{lines}\n"
                "Restore it, or start a new run with another --out."
            )

    def abandon(self) -> None:
        """Free the folder after a failure that left nothing to resume from."""
        if not (self.checkpoint.exists() or self.result.exists()):
            with suppress(OSError):
                self.begun.unlink()

    def save_model(self, pretrained: Pretrained, plugin_state: Mapping[str, Tensor]) -> None:
        remove(self.model)  # From an earlier attempt at this same run.
        with atomic_tensors(self.model) as draft:
            pretrained.save(draft)
        write_tensors(self.plugin_state, plugin_state)

    def finish(
        self, result: Result, predictions: Mapping[str, Mapping[str, str]], spans: Mapping[str, SetSpans]
    ) -> None:
        for name, answers in predictions.items():
            write_json(self.path / "predictions" / f"{file_name(name)}.json", answers)
        write_spans(self.spans, spans)
        write_json(self.result, result.model_dump(mode="json"))
        remove(self.checkpoint)


def file_name(name: str) -> str:
    return re.sub(r"[^\w.+-]", "_", name)
