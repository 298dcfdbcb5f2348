"""An experiment: a BERT's encoder layers as CUDA graphs, one for each of a few padded lengths.

A small batch is likely bound by kernel launches, and a graph replays all of them as one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

_STEP = 64
"""Batches are padded to a multiple of this many tokens."""


def use_graphs(model: Any) -> None:
    """Make a model train through CUDA graphs. On a CPU nothing is captured, but the padding is tried."""
    encoder = model.base_model.encoder
    encoder.layer = nn.ModuleList([_Padded(encoder.layer)])


class _Layers(nn.Module):
    """All the encoder's layers as one module, which can be captured."""

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        for layer in self.layers:
            hidden = layer(hidden, mask)
        return hidden


class _Padded(nn.Module):
    """A stand-in for the layers, which pads a batch and replays the graph of that shape."""

    def __init__(self, layers: nn.ModuleList) -> None:
        super().__init__()
        self.layers = layers
        self._graphs: dict[torch.Size, Callable[[Tensor, Tensor], Tensor]] = {}

    def forward(self, hidden: Tensor, mask: Tensor, *_: object, **__: object) -> Tensor:
        length = hidden.shape[1]
        missing = -length % _STEP
        hidden = pad(hidden, (0, 0, 0, missing))
        mask = pad(mask, (0, missing))
        if hidden.shape not in self._graphs:
            self._graphs[hidden.shape] = self._capture(hidden, mask)
        return self._graphs[hidden.shape](hidden, mask)[:, :length]

    def _capture(self, hidden: Tensor, mask: Tensor) -> Any:
        layers = _Layers(list(self.layers))
        if not hidden.is_cuda:
            return layers
        # A graph must cast the weights itself at each replay, and not take them from autocast's cache.
        with torch.autocast("cuda", torch.get_autocast_dtype("cuda"), cache_enabled=False):
            return torch.cuda.make_graphed_callables(
                layers, (hidden.detach().clone().requires_grad_(), mask.clone())
            )
