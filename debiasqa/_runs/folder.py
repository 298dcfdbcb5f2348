"""The folder that a run writes. Only the main process touches it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import Tensor

from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.analysis import Rows, write_rows
from debiasqa._files import PARTIAL, checksum, file_name, remove, write_json, write_text
from debiasqa._modeling.pretrained import Pretrained
from debiasqa._modeling.tensors import atomic_tensors, write_tensors
from debiasqa._runs.identity import Identity, changes, digest, of_run
from debiasqa._runs.result import Begun, Result, read_record
from debiasqa._runs.spans import SetSpans, write_spans
from debiasqa._training.checkpoints import Checkpoints
from debiasqa._training.runtime import Runtime

TEACHERS = ".teachers"


class RunFolder:
    """`run.json` marks a run as begun, and `result.json`, written last, as finished."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.begun = path / "run.json"
        self.checkpoint = path / "checkpoint.safetensors"
        self.model = path / "model"
        self.plugin_state = path / "plugins.safetensors"
        self.predictions = path / "predictions"
        self._questions = path / "questions"
        self.spans = path / "spans.json"
        self.result = path / "result.json"
        self._plot = path / "risk-coverage.svg"
        self._unfinished = path / ".unfinished"
        """Says that the outputs here are those of an attempt that failed, and not the user's."""
        self._outputs = (
            self.model,
            self.plugin_state,
            self.checkpoint,
            self.predictions,
            self._questions,
            self.spans,
            self._plot,
            path / TEACHERS,
        )

    def check_free(self, *, resume: bool = False) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise DebiasQAError(f"{self.path} is a file. Pass a folder as --out.")
        if self.begun.exists():
            if not resume:
                raise DebiasQAError(
                    f"{self.path} already holds a run. Choose another --out, or use `run --resume`."
                )
        elif taken := [
            p for p in (self.result, *(() if self._unfinished.exists() else self._outputs)) if p.exists()
        ]:
            raise DebiasQAError(f"{self.path} already holds {taken[0].name}. Choose another --out.")

    @contextmanager
    def claimed(self, runtime: Runtime, *, resume: bool = False) -> Iterator[None]:
        """Hold the folder against other runs. The system frees the lock if this process is killed."""
        lock = FileLock(self.path / ".lock", blocking=False)

        def claim() -> None:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock.acquire()
                self.check_free(resume=resume)
                if not self.begun.exists():
                    for leftover in self._outputs:
                        remove(leftover)
                    self._unfinished.touch()
            except Timeout as error:
                raise DebiasQAError(f"Another run is writing {self.path}. Choose another --out.") from error
            except OSError as error:
                raise DebiasQAError(
                    f"Cannot write to {self.path}: {error.strerror}. Choose another --out."
                ) from error
            for folder in (self.path, self.predictions, self._questions):
                for draft in folder.glob(f"{PARTIAL}????????-*"):
                    remove(draft)

        try:
            runtime.on_main(claim)
            yield
        finally:
            if lock.is_locked and not any(path.exists() for path in self._outputs):
                remove(self._unfinished)
            lock.release()

    def read_begun(self) -> Begun:
        return read_record(self.begun, Begun)

    def begin(self, config: Mapping[str, Any], identity: Identity) -> Checkpoints:
        """Record what decides this run's result. If the run has begun before, that must not have changed."""
        if not self.begun.exists():
            write_json(self.begun, Begun(config=dict(config), identity=identity).model_dump())
        stored = of_run(self.read_begun())
        if changed := changes(stored, identity):
            lines = "".join(f"\n  {change}" for change in changed)
            raise DebiasQAError(
                f"Cannot resume {self.path}, because the configuration changed:{lines}\n"
                "Restore it, or start a new run with another --out."
            )
        return Checkpoints(self.checkpoint, digest(stored))

    def abandon(self) -> None:
        """Free the folder after a failure that left nothing to resume from."""
        if not (self.checkpoint.exists() or (self.path / TEACHERS).exists()):
            remove(self.begun)

    def save_model(self, pretrained: Pretrained, plugin_state: Mapping[str, Tensor]) -> str:
        """Returns the weights' checksum."""
        remove(self.model)  # From an earlier attempt at this same run.
        with atomic_tensors(self.model) as draft:
            pretrained.save(draft)
        write_tensors(self.plugin_state, plugin_state)
        return self.weights_checksum()

    def weights_checksum(self) -> str:
        return checksum(self.model.glob("*.safetensors"))

    def finish(self, result: Result, rows: Mapping[str, Rows], spans: Mapping[str, SetSpans]) -> None:
        for name, own in rows.items():
            write_json(
                self.predictions / f"{file_name(name)}.json", {row["id"]: row["prediction"] for row in own}
            )
            write_rows(self._questions / f"{file_name(name)}.jsonl", own)
        write_spans(self.spans, spans)
        if result.confidence:
            from debiasqa._evaluation.figures import risk_plot  # Imports matplotlib.

            write_text(self._plot, risk_plot(result.confidence.by_set))
        write_json(self.result, result.model_dump(mode="json"))
        remove(self.checkpoint)
        remove(self.path / TEACHERS)
        remove(self._unfinished)
