"""The folder that a run writes. Only the main process touches it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.analysis import Rows, write_rows
from debiasqa._files import PARTIAL, checksum, expanded, file_name, remove, write_json, write_text
from debiasqa._store.identity import Identity, changes, digest, of_run
from debiasqa._store.result import Export, Result, RunManifest, read_record
from debiasqa._store.spans import SetSpans, write_spans

TEACHERS = ".teachers"


class RunFolder:
    """`run.json` marks a run as begun, and `result.json`, written last, as finished."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "run.json"
        self.checkpoint = path / "checkpoint.safetensors"
        self.model = path / "model"
        self.plugin_state = path / "plugins.safetensors"
        self.predictions = path / "predictions"
        self._questions = path / "questions"
        self.spans = path / "spans.json"
        self.result = path / "result.json"
        self.export = path / "export.json"
        """Only in a folder that `export` wrote."""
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

    @classmethod
    def at(cls, name: str | os.PathLike[str]) -> RunFolder:
        return cls(expanded(name))

    def questions(self, name: str) -> Path:
        """The rows of one evaluation set."""
        return self._questions / f"{file_name(name)}.jsonl"

    def check_free(self, *, resume: bool = False) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise DebiasQAError(f"{self.path} is a file. Pass a folder as `out`.")
        if self.manifest.exists():
            if not resume:
                raise DebiasQAError(
                    f"{self.path} already holds a run. Choose another `out`, or use `run --resume`."
                )
        elif taken := [
            p for p in (self.result, *(() if self._unfinished.exists() else self._outputs)) if p.exists()
        ]:
            raise DebiasQAError(f"{self.path} already holds {taken[0].name}. Choose another `out`.")

    @contextmanager
    def claimed(self, *, resume: bool = False) -> Iterator[None]:
        """Hold the folder against other runs. The system frees the lock if this process is killed."""
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock.acquire()
                self.check_free(resume=resume)
                if not self.manifest.exists():
                    for leftover in self._outputs:
                        remove(leftover)
                    self._unfinished.touch()
            except Timeout as error:
                raise DebiasQAError(f"Another run is writing {self.path}. Choose another `out`.") from error
            except OSError as error:
                raise DebiasQAError(
                    f"Cannot write to {self.path}: {error.strerror}. Choose another `out`."
                ) from error
            for folder in (self.path, self.predictions, self._questions):
                for draft in folder.glob(f"{PARTIAL}????????-*"):
                    remove(draft)
            yield
        finally:
            if lock.is_locked and not any(path.exists() for path in self._outputs):
                remove(self._unfinished)
            lock.release()

    def read_manifest(self) -> RunManifest:
        return read_record(self.manifest, RunManifest)

    def read_result(self) -> Result:
        return read_record(self.result, Result)

    def read_export(self) -> Export:
        return read_record(self.export, Export)

    def result_of_model(self) -> Result | None:
        """The finished run that the folder holds with its model. None if it is no run folder."""
        if (self.path / "config.json").exists():
            return None
        if self.result.exists():
            result = self.read_result()
            if not self.model.is_dir():
                raise DebiasQAError(
                    f"{self.path} holds scores but no model. They are for {result.model.name}."
                )
            return result
        if self.manifest.exists():
            raise DebiasQAError(
                f"The run in {self.path} is unfinished. Continue it with `debiasqa run --resume`."
            )
        return None

    def check_model(self, result: Result) -> None:
        if result.weights_sha256 not in (None, self.weights_checksum()):
            raise DebiasQAError(
                f"The weights in {self.model} are damaged, or not those that the run saved. "
                "Restore them, or delete the run and repeat it."
            )

    def begin(self, config: Mapping[str, Any], identity: Identity) -> str:
        """Record what decides this run's result. If it has begun before, that must not have changed.

        Returns the name that the run's checkpoints bear.
        """
        if not self.manifest.exists():
            write_json(self.manifest, RunManifest(config=dict(config), identity=identity).model_dump())
        stored = of_run(self.read_manifest())
        if changed := changes(stored, identity):
            lines = "".join(f"\n  {change}" for change in changed)
            raise DebiasQAError(
                f"Cannot resume {self.path}, because the configuration changed:{lines}\n"
                "Restore it, or start a new run with another `out`."
            )
        return digest(stored)

    def abandon(self) -> None:
        """Free the folder after a failure that left nothing to resume from."""
        if not (self.checkpoint.exists() or (self.path / TEACHERS).exists()):
            remove(self.manifest)

    def weights_checksum(self) -> str:
        return checksum(self.model.glob("*.safetensors"))

    def finish(self, result: Result, rows: Mapping[str, Rows], spans: Mapping[str, SetSpans]) -> None:
        for name, table in rows.items():
            write_json(
                self.predictions / f"{file_name(name)}.json", {row["id"]: row["prediction"] for row in table}
            )
            write_rows(self.questions(name), table)
        write_spans(self.spans, spans)
        if result.confidence:
            from debiasqa._evaluation.figures import risk_plot  # Imports matplotlib.

            write_text(self._plot, risk_plot(result.confidence.by_set))
        write_json(self.result, result.model_dump(mode="json"))
        remove(self.checkpoint)
        remove(self.path / TEACHERS)
        remove(self._unfinished)
