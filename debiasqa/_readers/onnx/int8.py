"""Turning a graph's matrices to int8, apart from those that it would harm most."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from debiasqa._readers.onnx.network import Session, require
from debiasqa._readers.onnx.writer import hushed
from debiasqa._util.files import remove
from debiasqa._windows.batching import Array, Batch

_FLOAT_SHARES = (0, 1 / 12, 1 / 6, 1 / 3, 1 / 2)
"""For each attempt, the share of the encoder's matrices that stay in float."""


def attempts(source: Path, path: Path, batch: Batch[Array]) -> Iterator[int]:
    """Write ever more careful graphs to `path`. Yield for each how many encoder matrices stay in float."""
    onnx = require("onnx")
    quantization = require("onnxruntime.quantization")
    model = onnx.load(source, load_external_data=False)
    del model.graph.value_info[:]  # The quantizer infers shapes anew, and trips over the exporter's.
    onnx.save(model, source)

    products = [node for node in model.graph.node if node.op_type == "MatMul"]
    # The encoder's products are those with a stored matrix that is wider than the span head's 2 columns.
    wide = {tensor.name for tensor in model.graph.initializer if min(tensor.dims, default=0) > 2}
    input_of = {node.name: node.input[0] for node in products if node.input[1] in wide}
    by_harm = _most_harmed_first(model, input_of, batch, source.with_name("inputs.onnx"))

    for count in sorted({round(share * len(by_harm)) for share in _FLOAT_SHARES}):
        quantized = by_harm[count:]
        remove(path.with_name(f"{path.name}.data"))  # onnx would append to it.
        with hushed():
            quantization.quantize_dynamic(
                source,
                path,
                ["MatMul"],
                per_channel=True,
                reduce_range=True,  # 7 bits, because processors without VNNI would overflow with 8.
                nodes_to_exclude=[node.name for node in products if node.name not in quantized],
                use_external_data_format=source.with_name(f"{source.name}.data").exists(),
            )
        yield count


def _most_harmed_first(model: Any, input_of: dict[str, str], batch: Batch[Array], probe: Path) -> list[str]:
    """Sort the products by how far the extremes of their input lie out on this batch.

    A product's whole input shares one scale, so a few large values leave the others hardly any levels.
    To see those inputs, this makes them the outputs of `model`, and saves that as `probe`.
    """
    onnx = require("onnx")
    inputs = sorted(set(input_of.values()))
    del model.graph.output[:]
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in inputs)
    onnx.save(model, probe)
    values = dict(zip(inputs, Session(probe).outputs(batch), strict=True))
    harm = {product: np.ptp(values[name]) / (values[name].std() + 1e-9) for product, name in input_of.items()}
    return sorted(harm, key=lambda product: -harm[product])
