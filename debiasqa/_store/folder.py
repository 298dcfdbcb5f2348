"""The folder that a run writes. Only the main process touches it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from filelock import BaseFileLock, FileLock, Timeout

from debiasqa._evaluation.analysis import Rows, is_rows_file, write_rows
from debiasqa._store.identity import Identity, changes
from debiasqa._store.result import Export, Result, RunManifest, Saved, read_record
from debiasqa._store.spans import SetSpans, write_spans
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import PARTIAL, checksum, expanded, file_name, remove, write_json, write_text

TEACHERS = ".teachers"
PUBLISHED = "debiasqa.json"

_TEXT_SUFFIXES = (".jinja", ".json", ".txt")


class RunFolder:
    """The files of one run. `run.json` marks it as begun, and `result.json`, written last, as finished."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "run.json"
        self.checkpoint = path / "checkpoint.safetensors"
        self.kept_answers = path / ".answers"
        """The answers of a scoring that has not finished."""
        self.model = path / "model"
        self.plugin_state = path / "plugins.safetensors"
        self.predictions = path / "predictions"
        self._questions = path / "questions"
        self.spans = path / "spans.json"
        self.seen = path / "seen.json"
        self.result = path / "result.json"
        self.export = path / "export.json"
        """Only in a folder that `export` wrote."""
        self.published = path / PUBLISHED
        """Only in a folder that `publish` wrote, which has the model's files at its top."""
        self._plot = path / "risk-coverage.svg"
        self._unfinished = path / ".unfinished"
        """Says that the outputs here are those of an attempt that failed, and not the user's."""
        self._outputs = (
            self.model,
            self.plugin_state,
            self.checkpoint,
            self.kept_answers,
            self.predictions,
            self._questions,
            self.spans,
            self.seen,
            self._plot,
            path / TEACHERS,
        )

    @classmethod
    def at(cls, name: str | os.PathLike[str]) -> RunFolder:
        """Return the folder at a path that may start with ~."""
        return cls(expanded(name))

    def questions(self, name: str) -> Path:
        """Return the path of one evaluation set's rows."""
        return self._questions / f"{file_name(name)}.jsonl"

    def predicted(self, name: str) -> Path:
        """Return the path of the answers to one evaluation set."""
        return self.predictions / f"{file_name(name)}.json"

    def check_free(self, *, resume: bool = False) -> None:
        """Refuse a folder that holds another run, or any file that this run would overwrite."""
        if self.path.exists() and not self.path.is_dir():
            raise DebiasQAError(f"{self.path} is a file. Pass a folder as `out`.")
        if self.manifest.exists():
            if not resume:
                raise DebiasQAError(
                    f"{self.path} already holds a run. Choose another `out`, or use `run --resume`."
                )
            return
        protected = [self.result]
        if not self._unfinished.exists():
            protected.extend(self._outputs)
        for path in protected:
            if path.exists():
                raise DebiasQAError(f"{self.path} already holds {path.name}. Choose another `out`.")

    @contextmanager
    def claimed(self, *, resume: bool = False) -> Iterator[None]:
        """Hold the folder against other runs. The system frees the lock if this process is killed."""
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            self._take(lock, resume=resume)
            yield
        finally:
            if lock.is_locked and not any(path.exists() for path in self._outputs):
                remove(self._unfinished)
            lock.release()

    def _take(self, lock: BaseFileLock, *, resume: bool) -> None:
        """Lock the folder, and clear away what a failed or killed attempt left in it."""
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

    def read_manifest(self) -> RunManifest:
        """Read `run.json`."""
        return read_record(self.manifest, RunManifest)

    def read_result(self) -> Result:
        """Read `result.json`."""
        return read_record(self.result, Result)

    def read_export(self) -> Export:
        """Read `export.json`."""
        return read_record(self.export, Export)

    def result_of_model(self) -> Saved | None:
        """Read the record of the finished or published run that the folder holds with its model.

        Returns None for a plain model's folder, and for a path that is no folder. Any other is refused.
        """
        if self.published.exists():
            return read_record(self.published, Saved)
        if self._is_foreign_onnx():
            raise DebiasQAError(
                f"{self.path} holds an ONNX model that debiasqa did not write. Pass the model that it came "
                "from, or make an export of that with `debiasqa export MODEL --out DIR`."
            )
        if (self.path / "config.json").exists() or (self.path / "adapter_config.json").exists():
            return None
        if self.result.exists():
            result = self.read_result()
            if not self.model.is_dir():
                raise DebiasQAError(
                    f"{self.path} holds scores but no model. They are for {result.model.name}."
                )
            return result
        if self.path.is_dir():
            self._refuse_as_model()
        return None

    def _refuse_as_model(self) -> NoReturn:
        """Say why this folder holds no model that can be opened."""
        if self.manifest.exists() and not self.spans.exists():
            raise DebiasQAError(
                f"The run in {self.path} is unfinished. Continue it with `debiasqa run --resume`."
            )
        if (self.model / "config.json").exists():
            resuming = ", or finish the run with `debiasqa run --resume`" if self.manifest.exists() else ""
            raise DebiasQAError(
                f"{self.path} has lost its result.json, which says how to open it. Restore that file"
                f"{resuming}. {self.model} is the model without its plugins."
            )
        if self.export.exists():
            raise DebiasQAError(
                f"{self.path} is an export, which only answers. Pass the model that it came from."
            )
        lacks = self.export.name if any(self.path.glob("*.onnx")) else "config.json"
        raise DebiasQAError(f"{self.path} has no {lacks}. Pass a model folder, a run folder or an export.")

    def _is_foreign_onnx(self) -> bool:
        """Tell whether the folder's only weights are an ONNX model from another tool, such as Optimum."""
        suffixes = {file.suffix for pattern in ("*", "onnx/*") for file in self.path.glob(pattern)}
        has_torch_weights = ".safetensors" in suffixes or ".bin" in suffixes
        return ".onnx" in suffixes and (self.path / "config.json").exists() and not has_torch_weights

    def checksums(self) -> tuple[str, dict[str, str]]:
        """Return the checksum of the weights, and that of each file of the model and its plugins."""
        files = (*sorted(self.model.iterdir()), self.plugin_state)
        by_path = {file.relative_to(self.path).as_posix(): checksum([file]) for file in files}
        return checksum(self.model.glob("*.safetensors")), by_path

    def check_model(self, result: Saved) -> None:
        """Refuse a model that has lost a file, or has one that is not as it was saved."""
        damaged = self._first_damaged(result)
        if damaged:
            remedy = "publish the run again" if self.published.exists() else "delete the run and repeat it"
            raise DebiasQAError(
                f"{damaged} is missing or damaged, or not as the run saved it. Restore it, or {remedy}."
            )

    def _first_damaged(self, result: Saved) -> Path | None:
        for name, sha256 in result.files_sha256.items():
            if not _is_whole(self.path / name, sha256):
                return self.path / name
        if any(result.files_sha256.values()):  # The weights were among them, and are not read twice.
            return None
        weights = result.weights_sha256 if isinstance(result, Result) else None
        if weights and weights != checksum(self.model.glob("*.safetensors")):
            return self.model
        return None

    def begin(self, config: Mapping[str, Any], identity: Identity) -> str:
        """Record what decides this run's result. If it has begun before, that must not have changed.

        Returns the name that the run's checkpoints bear.
        """
        if not self.manifest.exists():
            manifest = RunManifest(config=dict(config), identity=identity, digest=identity.digest())
            write_json(self.manifest, manifest.model_dump(mode="json"))
        stored = self.read_manifest()
        changed = changes(stored.identity, identity)
        if changed:
            lines = "".join(f"\n  {change}" for change in changed)
            raise DebiasQAError(
                f"Cannot resume {self.path}, because the configuration changed:{lines}\n"
                "Restore it, or start a new run with another `out`."
            )
        return stored.digest

    def abandon(self) -> None:
        """Free the folder after a failure that left nothing to resume from."""
        if not (self.checkpoint.exists() or (self.path / TEACHERS).exists()):
            remove(self.manifest)

    def finish(self, result: Result, rows: Mapping[str, Rows], spans: Mapping[str, SetSpans]) -> None:
        """Write the answers and then the result, and delete what only resuming needs."""
        for name, table in rows.items():
            # A failed reply is left out, so that `score` gives it 0 and never takes it for "no answer".
            answers = {row["id"]: row["prediction"] for row in table if row["prediction"] is not None}
            write_json(self.predicted(name), answers)
            write_rows(self.questions(name), table)
        write_spans(self.spans, spans)
        if result.confidence and result.confidence.by_set:
            from debiasqa._evaluation.figures import risk_plot  # Imports matplotlib.

            write_text(self._plot, risk_plot(result.confidence.by_set))
        write_json(self.result, result.model_dump(mode="json"))
        remove(self.checkpoint)
        remove(self.kept_answers)
        remove(self.path / TEACHERS)
        remove(self._unfinished)


def portable_checksum(file: Path) -> str:
    """Return the `checksum` that a file has with Unix line ends, since git may give a text file others."""
    if file.suffix not in _TEXT_SUFFIXES:
        return checksum([file])
    content = file.read_bytes().replace(b"\r\n", b"\n")
    return hashlib.sha256(hashlib.sha256(content).digest()).hexdigest()


def _is_whole(file: Path, sha256: str | None) -> bool:
    """Tell whether a file is as it was saved. With no checksum, it only must not be empty."""
    if not file.is_file():
        return False
    if sha256 is None:
        return file.stat().st_size > 0
    return sha256 == checksum([file]) or sha256 == portable_checksum(file)


def output_path(given: str | os.PathLike[str], argument: str = "out") -> Path:
    """Return the path to write to. A place that cannot be written is refused before the long work."""
    if not os.fspath(given).strip() or "\0" in os.fspath(given):
        raise DebiasQAError(f"`{argument}` names no place. Pass a path, or . for the working folder.")
    try:
        path = Path(given).expanduser()
    except RuntimeError as error:
        raise DebiasQAError(
            f"`{argument}` {given} starts with the home folder of an unknown user."
        ) from error
    folder = _nearest_existing(path)
    if not (folder.is_dir() and os.access(folder, os.R_OK | os.W_OK | os.X_OK)):
        raise DebiasQAError(f"Cannot write {path}: {folder} is not a writable folder. Choose another place.")
    for place in (path.resolve(), *path.resolve().parents):
        run = RunFolder(place.parent)
        if place in (run.model, run.predictions, run._questions) and run.spans.exists():
            raise DebiasQAError(
                f"{path} lies among the files of the run in {run.path}. Choose another `{argument}`."
            )
    return path


def _nearest_existing(path: Path) -> Path:
    """Return the folder in which `path` would be written, or the nearest place above it that exists."""
    if path.exists():
        return path if path.is_dir() else path.parent
    return next(place for place in path.absolute().parents if place.exists())


def new_folder(given: str | os.PathLike[str]) -> Path:
    """Return the path of an output folder, which must be new or empty."""
    folder = output_path(given)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise DebiasQAError(f"{folder} is not empty. Choose a new folder as `out`.")
    return folder


def rows_path(given: str | os.PathLike[str] | None) -> Path | None:
    """Return the path of the table that `rows` names, checked before the long work."""
    if given is None:
        return None
    path = output_path(given, "rows")
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise DebiasQAError(f"`rows` cannot be {path}. Name a file that ends in .csv or .jsonl.")
    if path.exists() and not is_rows_file(path):
        raise DebiasQAError(f"{path} exists, and `rows` did not write it. Choose another name.")
    return path
