"""Export to ONNX. The graph takes and returns what `predict` does, channels last."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.graph import Node
from .._graph.symbol import Symbol
from .._graph.trees import each, leaves
from .._ops import PRIMITIVES
from .._ops.dropout import uniform
from .._ops.onnx import Value
from .._version import __version__
from ..layers.chain import TRIAL_ROWS, walk
from ..layers.recording import Recording
from ..layers.repeatable import require_repeatable
from ..model import Sequential
from ._exchange import require_convertible, written_in_numpy
from ._files import FilePath, write_whole
from ._format import placed

try:
    from onnx import helper
except ImportError as error:
    raise ImportError('to_onnx needs the onnx package: pip install "fastnn[onnx]"') from error

from ._onnx_writer import Writer

OPSET, IR_VERSION = 17, 8  # the onnx package's defaults can be too new for ONNX Runtime
IN_EITHER_LAYOUT = ("add", "concatenate")  # the other primitives get images channels last


def to_onnx(model: Sequential, path: FilePath) -> None:
    require_convertible(model, "ONNX")
    graph, x, out = _recorded(model)
    inputs = _by_name(x, "input", taken={})
    outputs = _by_name(out, "output", taken=inputs)
    writer = _written(graph, _places(model, graph), inputs, outputs)
    element = helper.np_dtype_to_tensor_dtype(model.dtype)
    ins, outs = (
        [
            helper.make_tensor_value_info(n, element, ["batch", *s.shape[1:]])
            for n, s in ends.items()
        ]
        for ends in (inputs, outputs)
    )
    exported = helper.make_model(
        helper.make_graph(writer.nodes, "fastnn", ins, outs, list(writer.constants.values())),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="fastnn",
        producer_version=__version__,
    )
    write_whole(path, exported.SerializeToString())


def _recorded(model: Sequential) -> tuple[Recording, Any, Any]:
    """A prediction's graph, input and output. With one row, a batch would pass for a broadcast."""
    rows = model.planned_rows if model.planned_rows > 1 else TRIAL_ROWS
    with Recording(model.dtype, rows, training=False) as graph:
        x = each(graph.input, model.input_shape)
        graph.members = {id(layer): layer for layer in walk(model.layers)}
        out = x
        for position, layer in enumerate(model.layers):
            out = graph.forward([layer], out)
            if graph.is_pinned:
                raise ValueError(
                    f"cannot convert layers.{position} to ONNX: {type(layer).__name__} is recorded "
                    "for one size of batch, as it uses len(x) or moves the first axis. In a shape, "
                    "write x.shape[0] or -1; and for a mean over rows, x.mean(axis=0)"
                )
        graph.kept.update(leaves(out))
    require_repeatable(graph)
    return graph, x, out


def _by_name(tree: Any, default: str, taken: dict[str, Symbol]) -> dict[str, Symbol]:
    """In ONNX, no output may have the name of an input."""
    named: dict[str, Symbol] = {}
    given = tree if isinstance(tree, dict) else {default: tree}
    for key, symbol in given.items():
        name = key
        while not name or name in taken or name in named or (name != key and name in given):
            name += f"_{default}"
        named[name] = symbol
    return named


def _places(model: Sequential, graph: Recording) -> dict[Any, tuple[str, Any]]:
    """For each node's output, the innermost layer that recorded it, with its place."""
    layers = sorted(placed(model.layers).items(), key=lambda item: -len(graph.nodes_of(item[1])))
    return {node.outputs[0]: item for item in layers for node in graph.nodes_of(item[1])}


def _written(
    graph: Recording, places: dict, inputs: dict[str, Symbol], outputs: dict[str, Symbol]
) -> Writer:
    """Has each op write its own form."""
    values: dict[Any, Any] = {x: Value(name, shape=x.shape) for name, x in inputs.items()}
    writer = Writer(graph.dtype, next(iter(values.values())))

    def value_of(x: Symbol | None) -> Any:
        return x and values.get(x.root, x.root.array)

    for node in graph.work():
        output, given = node.outputs[0], [value_of(x) for x in node.inputs]
        assert output is not None
        writer.place, layer = places.get(output, (writer.place, None))
        if node.op.is_users:
            raise written_in_numpy(writer.place, layer, "ONNX")
        if given and not output.batched and not any(isinstance(v, Value) for v in given):
            values |= _computed(node, given, graph.dtype)
            continue
        if node.op.onnx is None:
            cause = "it draws noise" if node.op is uniform else f"{node.op.name} has no counterpart"
            raise ValueError(f"cannot convert {writer.place} to ONNX: {cause}, in {layer!r}")
        if node.op.name in PRIMITIVES and node.op.name not in IN_EITHER_LAYOUT:
            given = [writer.arranged(value, channels_first=False) for value in given]
        values[output] = node.op.onnx(writer, *given, **node.settings)._replace(shape=output.shape)
    graph.raise_complaints()
    for name, out in outputs.items():
        last = writer.arranged(value_of(out), channels_first=False)
        writer.nodes.append(helper.make_node("Identity", [last.name], [name]))
    return writer


def _computed(node: Node, arrays: list[Any], dtype: np.dtype) -> dict[Any, np.ndarray]:
    """What depends on the weights alone is stored, and not computed again for each prediction."""
    with np.errstate(all="ignore"):
        results = node.op.reference(*arrays, **node.settings)
    results = results if len(node.outputs) > 1 else [results]
    return {x: np.asarray(a, dtype) for x, a in zip(node.outputs, results, strict=True)}
