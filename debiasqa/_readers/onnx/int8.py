"""Turning a graph's matrices to int8, apart from those that it would harm most."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from debiasqa._readers.onnx.network import Session, require
from debiasqa._readers.onnx.writer import hushed
from debiasqa._util.files import remove
from debiasqa._windows.batching import Array, Batch

_FLOAT_SHARES = (0, 1 / 12, 1 / 6, 1 / 3, 1 / 2)


def attempts(source: Path, path: Path, batch: Batch[Array]) -> Iterator[int]:
    """Write ever more careful graphs to `path`. Yields how many of the encoder's matrices stay in float."""
    onnx, quantization = require("onnx"), require("onnxruntime.quantization")
    graph = onnx.load(source, load_external_data=False)
    del graph.graph.value_info[:]  # The quantizer infers shapes anew, and trips over the exporter's.
    onnx.save(graph, source)
    wide = {tensor.name for tensor in graph.graph.initializer if min(tensor.dims, default=0) > 2}
    products = [node for node in graph.graph.node if node.op_type == "MatMul"]
    encoder = {node.name: node.input[0] for node in products if node.input[1] in wide}

    # A layer's whole input shares one scale, so a few large values leave the others hardly any levels.
    inputs = sorted(set(encoder.values()))
    del graph.graph.output[:]
    graph.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inputs))
    onnx.save(graph, probe := source.with_name("inputs.onnx"))
    values = dict(zip(inputs, Session(probe).outputs(batch), strict=True))
    harm = {name: np.ptp(values[given]) / (values[given].std() + 1e-9) for name, given in encoder.items()}
    by_harm = sorted(encoder, key=lambda name: -harm[name])

    for count in sorted({round(share * len(encoder)) for share in _FLOAT_SHARES}):
        remove(path.with_name(f"{path.name}.data"))  # onnx would append to it.
        with hushed():
            quantization.quantize_dynamic(
                source,
                path,
                ["MatMul"],
                per_channel=True,
                reduce_range=True,  # 7 bits, because processors without VNNI would overflow with 8.
                nodes_to_exclude=[node.name for node in products if node.name not in by_harm[count:]],
                use_external_data_format=source.with_name(f"{source.name}.data").exists(),
            )
        yield count
