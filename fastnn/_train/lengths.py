"""Sequences of another length than the model was built for."""

from __future__ import annotations

from typing import Any

from .._data.reading import as_inputs
from .._data.sources import Source
from .._graph.symbol import Shape
from .._graph.trees import Shapes, each, leaves
from .._ops.lookups import check_indices
from ..layers import Conv2D
from ..layers.chain import TRIAL_ROWS
from ..layers.pooling import Pooling
from ..layers.recording import Recording, row_shape
from .network import Network


class AnyLength(int):
    """In an expected shape, it matches every size."""

    def __eq__(self, other: object) -> bool:
        return True

    __hash__ = int.__hash__


def inputs_for(network: Network, name: str, X: Any, names: Any = None) -> Source:
    """Checks X against the shape that was planned, if any. Only a sequence's length may differ."""
    shape, names = network.planned_shape, names or network.input_names
    try:
        return as_inputs(name, X, shape, names)
    except ValueError:
        if not (lengths := _lengths_of_sequences(network)):
            raise
    return as_inputs(name, X, each(lambda s: _freed(s, lengths), shape), names)


def _freed(shape: Shape, lengths: set[int]) -> Shape:
    return (AnyLength(shape[0]), *shape[1:]) if shape and shape[0] in lengths else shape


def _lengths_of_sequences(network: Network) -> set[int]:
    """Rows of vectors are sequences, and so are rows that are looked up whole, as ids.

    So is a flat row as long as what a layer for sequences reads. Any other is taken for a table's,
    where a column too many is a mistake.
    """
    if network.planned_shape is None:
        return set()
    shapes = [shape for shape in leaves(network.planned_shape) if shape]
    readers = [layer for layer in network.all_layers if layer._takes_sequences]
    if readers and len(shapes) == 1:
        return {shapes[0][0]}
    if not readers and any(isinstance(layer, Conv2D | Pooling) for layer in network.all_layers):
        return set()
    graph, x, _ = _recorded(network, network.planned_shape, network.planned_rows)
    ids = {node.inputs[0].root for node in graph.nodes if node.op is check_indices}  # type: ignore[union-attr]
    given = [s for s in leaves(x) if len(s.shape) > 2 or (len(s.shape) == 2 and s in ids)]
    read = [layer.input_shape for layer in readers if layer.input_shape]
    return {s.shape[1] for s in given} | {shape[0] for shape in read}


def outputs_for(network: Network, shape: Shapes, rows: int = TRIAL_ROWS) -> Any:
    """The shape of one row of output, once the network has been planned."""
    if shape == network.planned_shape:
        if not network.is_checked:
            if (
                found := each(row_shape, _recorded(network, shape, rows)[2])
            ) != network.output_shape:
                raise ValueError(f"the model's file is damaged: its layers give shape {found}")
            network.is_checked = True
        return network.output_shape
    try:
        return each(row_shape, _recorded(network, shape, rows)[2])
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"the data has rows of shape {shape}, but the model expects {network.planned_shape}, "
            f"and cannot take this length: {error}"
        ).with_traceback(error.__traceback__) from None


def _recorded(network: Network, shape: Shapes, rows: int) -> tuple[Recording, Any, Any]:
    with network.recording(rows, training=False) as graph:
        x = each(graph.input, shape)
        return graph, x, graph.forward(network.layers, x)
