"""An exported model, run by onnxruntime without torch."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from debiasqa._errors import DebiasQAError
from debiasqa._inference.reader import Reader
from debiasqa._modeling.batching import Array, Batch

if TYPE_CHECKING:
    from debiasqa._plugins.stack import Stack


GRAPH_FILE, VIEWS_FILE = "model.onnx", "views.onnx"


@dataclass(frozen=True, kw_only=True)
class OnnxReader(Reader):
    """The graph holds the plugins that it was exported with, and takes no others."""

    session: Any
    views_session: Any | None

    def views(self, stack: Stack | None, batch: Batch[Array]) -> Array | None:
        return None if self.views_session is None else run_session(self.views_session, batch)

    def logits(self, stacks: Sequence[Stack], batch: Batch[Array]) -> Array:
        return run_session(self.session, batch)[None]


def run_session(session: Any, batch: Batch[Array]) -> Array:
    inputs = {given.name: getattr(batch, given.name) for given in session.get_inputs()}
    output: Array = session.run(None, inputs)[0]
    return output


def open_session(graph: Path) -> Any:
    runtime = require("onnxruntime")
    options = runtime.SessionOptions()
    threads = os.environ.get("OMP_NUM_THREADS", "")  # As torch does. 0 is one for each core.
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def require(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise DebiasQAError(f'Exports need {package}. From a clone, run: pip install ".[onnx]"') from error
