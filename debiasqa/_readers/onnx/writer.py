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
    def __init__(self, backbone: Backbone, stack: PluginStack, output: str) -> None:
        super().__init__()
        self.backbone, self.stack, self._output = backbone, stack, output

    def forward(self, *inputs: Tensor) -> Tensor | None:
        batch: Batch[Tensor] = Batch._make([*inputs, inputs[0], None])  # Prediction reads no labels.
        if self._output == "views":
            return views(self.backbone, self.stack, batch)
        return infer(self.backbone, [self.stack], batch)[0]


def write_graph(
    network: TorchNetwork, stack: PluginStack, batches: Sequence[Batch[Array]], path: Path
) -> float:
    """Returns how far its logits are from torch's. The first batch is traced, and all are checked."""
    require("onnxscript")
    try:
        return _write_and_check(network, stack, batches, path)
    except Exception as error:  # torch.export, the translation and onnxruntime each have their own kinds.
        if isinstance(error, OSError):
            raise
        fault = error
    # Find the first plugin with which it fails.
    for count in range(len(stack.members) + 1):
        try:
            if count == len(stack.members):
                raise fault
            _write_and_check(network, PluginStack(stack.members[:count]), batches, path)
        except Exception as error:
            cause = first_line(list(causes(error))[-1]).rstrip(".")
            if not count:
                raise DebiasQAError(f"This model cannot be exported ({cause}).") from error
            raise DebiasQAError(
                f"Plugin '{stack.members[count - 1].name}' cannot be exported ({cause}). Its hooks must be "
                "tensor operations that read no value and draw no random number. Leave it out of `plugins`."
            ) from error
    raise fault


def _write_and_check(
    network: TorchNetwork, stack: PluginStack, batches: Sequence[Batch[Array]], path: Path
) -> float:
    if network.views(stack, batches[0]) is not None:
        _write(network, stack, batches[0], "views", path.with_name(VIEWS_FILE))
        session = Session(path.with_name(VIEWS_FILE))
        if any(np.any(network.views(stack, batch) != session(batch)) for batch in batches):
            raise DebiasQAError("The export's views differ from the plugin's.")
    _write(network, stack, batches[0], "logits", path)
    if not (off := logit_error(network, stack, batches, path)) <= _TOLERANCE:
        raise DebiasQAError(f"The export's logits differ from the model's by {off:.1%} of their spread.")
    return off


def _write(network: TorchNetwork, stack: PluginStack, batch: Batch[Array], output: str, path: Path) -> None:
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    # Without our CPU kernels, which ONNX does not have.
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
    """How far the graph's logits are from torch's, as a share of their spread."""
    session = Session(path)
    ours, theirs = (
        np.concatenate([model(batch).swapaxes(1, 2)[can_bound(batch)] for batch in batches])
        for model in (lambda batch: network.logits([stack], batch)[0], session)
    )
    ruled_out = ours < -1e4  # By a plugin.
    off = float(np.sqrt(np.mean((ours[~ruled_out] - theirs[~ruled_out]) ** 2)) / ours[~ruled_out].std())
    return off if (theirs[ruled_out] < -1e3).all() else np.inf


@contextmanager
def hushed() -> Iterator[None]:
    """The exporter and the quantizer report at length on what the check then settles."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
