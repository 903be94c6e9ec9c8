"""Export to ONNX. The graph takes and returns what `predict` does, channels last."""

from __future__ import annotations

from typing import Any

from .._ops.onnx import Value
from .._version import __version__
from ..layers.chain import walk
from ..layers.recording import Recording
from ..model import Sequential
from ._exchange import require_convertible
from ._files import FilePath, write_whole
from ._format import placed

try:
    from onnx import helper
except ImportError as error:
    raise ImportError('to_onnx needs the onnx package: pip install "fastnn[onnx]"') from error

from ._onnx_writer import Writer

OPSET, IR_VERSION = 17, 8  # the onnx package's defaults can be too new for ONNX Runtime
LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, less room for the graph


def to_onnx(model: Sequential, path: FilePath) -> None:
    require_convertible(model, "ONNX")
    writer = _write_layers(model)
    element = helper.np_dtype_to_tensor_dtype(model.dtype)
    inputs, outputs = (
        [helper.make_tensor_value_info(name, element, ["batch", *(shape or ())])]
        for name, shape in (("input", model.input_shape), ("output", model.output_shape))
    )
    exported = helper.make_model(
        helper.make_graph(writer.nodes, "fastnn", inputs, outputs, writer.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="fastnn",
        producer_version=__version__,
    )
    write_whole(path, exported.SerializeToString())


def _write_layers(model: Sequential) -> Writer:
    """Records a prediction, and has each of its ops write its own form."""
    with Recording(model.dtype, 1, training=False) as graph:
        x = graph.input(model.input_shape or ())
        graph.members = {id(layer): layer for layer in walk(model.layers)}
        out: Any = graph.forward(model.layers, x)
        graph.kept.add(out)
    nodes = graph.work()
    weights = {t: t.array for node in nodes for t in node.inputs if t and t.array is not None}
    if (size := sum(array.nbytes for array in weights.values())) > LARGEST_FILE:
        raise ValueError(f"the weights take {size:,} bytes, and an ONNX file holds at most 2 GiB")
    # A layer inside a branch is listed after the layer that holds it, so its place wins.
    places = {
        node.outputs[0]: place
        for place, layer in placed(model.layers).items()
        for node in graph.nodes_of(layer)
    }

    writer = Writer(model.dtype)
    values: dict[Any, Any] = {None: None, x: Value("input", ndim=len(x.shape)), **weights}
    for op, inputs, (output, *_), settings in nodes:
        writer.place = places[output]
        if op.onnx is None:
            raise ValueError(f"cannot convert {writer.place} to ONNX: {op.name} has no counterpart")
        value = op.onnx(writer, *[values[symbol] for symbol in inputs], **settings)
        assert output is not None
        values[output] = value._replace(ndim=len(output.shape))
    last = writer.arranged(values[out.root], channels_first=False)
    writer.nodes.append(helper.make_node("Identity", [last.name], ["output"]))
    return writer
