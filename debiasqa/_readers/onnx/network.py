"""An exported model, run by onnxruntime without torch."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from debiasqa._util.errors import optional
from debiasqa._windows.batching import Array, Batch
from debiasqa._windows.network import Network

if TYPE_CHECKING:
    from debiasqa._plugins.stack import PluginStack


GRAPH_FILE = "model.onnx"
VIEWS_FILE = "views.onnx"
"""The graph of a plugin's `views` hook. Only an export with such a plugin has it."""


@dataclass(frozen=True, kw_only=True)
class OnnxNetwork(Network["PluginStack"]):
    """A network whose logits come from a graph. That holds its own plugins, and takes no others."""

    session: Session
    views_session: Session | None

    def views(self, stack: PluginStack | None, batch: Batch[Array]) -> Array | None:
        return None if self.views_session is None else self.views_session(batch)

    def logits(self, stacks: Sequence[PluginStack], batch: Batch[Array]) -> Array:
        return self.session(batch)[None]


class Session:
    """One graph, ready to run."""

    def __init__(self, graph: Path) -> None:
        runtime = require("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = _threads()
        self._graph = graph.absolute()
        self._session = runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def __reduce__(self) -> tuple[type[Session], tuple[Path]]:
        """Have a copy open the file again, as onnxruntime's session cannot be pickled."""
        return Session, (self._graph,)

    def __call__(self, batch: Batch[Array]) -> Array:
        return self.outputs(batch)[0]

    def outputs(self, batch: Batch[Array]) -> list[Array]:
        """Run the graph on a batch, and return all its outputs."""
        inputs = {wanted.name: getattr(batch, wanted.name) for wanted in self._session.get_inputs()}
        return list(self._session.run(None, inputs))


def sessions(folder: Path) -> dict[str, Any]:
    """Open an export's graphs, and return them as the fields of an `OnnxNetwork`."""
    views = folder / VIEWS_FILE
    return {
        "session": Session(folder / GRAPH_FILE),
        "views_session": Session(views) if views.exists() else None,
    }


def _threads() -> int:
    """Return how many threads onnxruntime should use, or 0 to let it choose.

    Left to choose, it pins a thread to each of the machine's cores, whatever the process's CPU mask.
    """
    asked = os.environ.get("OMP_NUM_THREADS", "")  # torch follows this too.
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    if not hasattr(os, "sched_getaffinity"):
        return 0
    allowed = len(os.sched_getaffinity(0))
    return 0 if allowed == os.cpu_count() else allowed


def require(package: str) -> Any:
    """Import a package of the `onnx` extra, with telemetry turned off."""
    # onnxruntime's builds report to Microsoft by default. It reads this once, when it starts.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return optional(package, "onnx")
