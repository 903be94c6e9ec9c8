"""Export to ONNX. The graph takes and returns what `predict` does, channels last."""

from __future__ import annotations

import math

from .._version import __version__
from ..model import Sequential
from ._exchange import require_convertible
from ._files import FilePath, write_whole

try:
    from onnx import helper
except ImportError as error:
    raise ImportError('to_onnx needs the onnx package: pip install "fastnn[onnx]"') from error

from ._onnx_float64 import Float64Graph
from ._onnx_graph import Graph, Tensor

OPSET, IR_VERSION = 17, 8  # the onnx package's defaults can be too new for ONNX Runtime
LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, less room for the graph


def to_onnx(model: Sequential, path: FilePath) -> None:
    require_convertible(model, "ONNX")
    store = model._network.store
    size = sum(math.prod(parameter.shape) for parameter in store.parameters) * model.dtype.itemsize
    if size > LARGEST_FILE:
        raise ValueError(f"the weights take {size:,} bytes, and an ONNX file holds at most 2 GiB")

    graph = Float64Graph() if model.dtype == "float64" else Graph()
    out = graph.arranged(graph.chain(model.layers, Tensor("input"), "layers"), channels_first=False)
    graph.nodes.append(helper.make_node("Identity", [out.name], ["output"]))
    element = helper.np_dtype_to_tensor_dtype(model.dtype)
    inputs, outputs = (
        [helper.make_tensor_value_info(name, element, ["batch", *(shape or ())])]
        for name, shape in (("input", model.input_shape), ("output", model.output_shape))
    )
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "fastnn", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="fastnn",
        producer_version=__version__,
    )
    write_whole(path, exported.SerializeToString())
