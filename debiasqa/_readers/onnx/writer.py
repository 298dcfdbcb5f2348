"""Writing a model and its inference plugins as one ONNX graph, and checking it against them."""

from __future__ import annotations

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from debiasqa._model.backbone import Backbone
from debiasqa._model.forward import infer, views
from debiasqa._model.network import TorchNetwork
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.onnx.network import VIEWS_FILE, Session, require
from debiasqa._util.errors import DebiasQAError, causes, first_line
from debiasqa._windows.batching import Array, Batch, can_bound

_INPUTS = ("input_ids", "token_types", "mask", "sentence_index", "word_index", "offsets")
_TOLERANCE = 1e-3
"""How far the logits may be off, as a share of their spread."""


class _Graph(nn.Module):
    """The module that is exported. It takes the `_INPUTS`, and its `output` is "logits" or "views"."""

    def __init__(self, backbone: Backbone, stack: PluginStack, output: str) -> None:
        super().__init__()
        self.backbone = backbone
        self.stack = stack
        self._output = output

    def forward(self, *inputs: Tensor) -> Tensor | None:
        input_ids, token_types, mask, sentence_index, word_index, offsets = inputs
        # Prediction reads no labels, so any tensor can stand in for them.
        batch = Batch(input_ids, token_types, mask, sentence_index, word_index, offsets, labels=input_ids)
        if self._output == "views":
            return views(self.backbone, self.stack, batch)
        return infer(self.backbone, [self.stack], batch)[0]


def write_graph(
    network: TorchNetwork, stack: PluginStack, batches: Sequence[Batch[Array]], path: Path
) -> float:
    """Write the graph, and return its `logit_error`. The first batch is traced, and all are checked."""
    require("onnxscript")
    try:
        return _write_and_check(network, stack, batches, path)
    except OSError:
        raise
    except Exception as error:  # torch.export, the translation and onnxruntime each have their own kinds.
        error_with_all = error

    # Find what is at fault: try the model alone, and then add one plugin after another.
    for count in range(len(stack.members)):
        fewer = PluginStack(stack.members[:count])
        try:
            _write_and_check(network, fewer, batches, path)
        except Exception as error:
            raise _export_error(fewer, error) from error
    raise _export_error(stack, error_with_all) from error_with_all


def _export_error(stack: PluginStack, error: Exception) -> DebiasQAError:
    """Return an error that blames the last plugin of the stack, or the model if the stack is empty."""
    root_cause = list(causes(error))[-1]
    cause = first_line(root_cause).rstrip(".")
    if not stack.members:
        return DebiasQAError(f"This model cannot be exported ({cause}).")
    return DebiasQAError(
        f"Plugin '{stack.members[-1].name}' cannot be exported ({cause}). Its hooks must be "
        "tensor operations that read no value and draw no random number. Leave it out of `plugins`."
    )


def _write_and_check(
    network: TorchNetwork, stack: PluginStack, batches: Sequence[Batch[Array]], path: Path
) -> float:
    if network.views(stack, batches[0]) is not None:
        views_path = path.with_name(VIEWS_FILE)
        _write(network, stack, batches[0], "views", views_path)
        session = Session(views_path)
        if any(np.any(network.views(stack, batch) != session(batch)) for batch in batches):
            raise DebiasQAError("The export's views differ from the plugin's.")
    _write(network, stack, batches[0], "logits", path)
    error = logit_error(network, stack, batches, path)
    if np.isnan(error) or error > _TOLERANCE:
        raise DebiasQAError(f"The export's logits differ from the model's by {error:.1%} of their spread.")
    return error


def _write(network: TorchNetwork, stack: PluginStack, batch: Batch[Array], output: str, path: Path) -> None:
    """Trace one batch, and save a graph that takes any number of windows and tokens."""
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    # A new backbone runs without our CPU kernels, which ONNX does not have.
    graph = _Graph(Backbone(network.pretrained.model), stack, output).eval()
    with hushed(), torch.no_grad():
        program = torch.onnx.export(
            graph,
            tuple(torch.from_numpy(getattr(batch, name)) for name in _INPUTS),
            input_names=_INPUTS,
            output_names=[output],
            dynamic_shapes=((sizes,) * len(_INPUTS),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.save(path)


def logit_error(
    network: TorchNetwork, stack: PluginStack, batches: Sequence[Batch[Array]], path: Path
) -> float:
    """Return how far the graph's logits are from torch's, as a share of their spread."""
    session = Session(path)
    expected = np.concatenate([_in_passage(network.logits([stack], batch)[0], batch) for batch in batches])
    exported = np.concatenate([_in_passage(session(batch), batch) for batch in batches])

    # A token that a plugin has ruled out must stay so. Its exact logit does not matter.
    ruled_out = expected < -1e4
    if not (exported[ruled_out] < -1e3).all():
        return np.inf
    expected, exported = expected[~ruled_out], exported[~ruled_out]
    return float(np.sqrt(np.mean((expected - exported) ** 2)) / expected.std())


def _in_passage(logits: Array, batch: Batch[Array]) -> Array:
    """Return the logits of the tokens on which an answer can start or end, as [tokens, 2]."""
    chosen: Array = logits.swapaxes(1, 2)[can_bound(batch)]
    return chosen


@contextmanager
def hushed() -> Iterator[None]:
    """Silence the exporter and the quantizer, which report at length on what our check then settles."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
