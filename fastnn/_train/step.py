"""Records the parts of a step that are not layers: the batch, the gradients and the update."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data.sources import Dataset
from .._graph import steps
from .._graph.graph import current_graph
from .._graph.op import Op
from .._graph.symbol import Symbol
from .._graph.trees import each, leaves
from .._ops import OPS, batches, updates
from .._ops.storing import assign
from .._tensors.scope import tensors_for
from .._tensors.tensor import Tensor, symbol_of
from ..layers.parameter import Parameter
from ..layers.recording import Recording
from ..losses import RowLoss, runs_natively
from ..optimizers import BuiltInOptimizer, Optimizer, require_in_place
from ..regularizers import MaxNorm, Regularizer, as_l1l2
from .ids import require_no_mask_as_index
from .network import Network
from .objective import record_loss

RATE = steps.PerStep(steps.RATE)


def record_batch(
    graph: Recording, data: Dataset, loss: Any, shuffle_seed: int | None
) -> tuple[Any, Any, Any]:
    """Each step's inputs, targets and weights. None for any that no op is to read."""
    columns = ("weights",) if isinstance(loss, RowLoss) else ("weights", "targets")
    is_recorded = isinstance(loss, RowLoss) or (loss is not None and runs_natively(loss))
    places = data.places if is_recorded else {"inputs": data.places["inputs"]}
    sources = {place: data.sources()[place] for tree in places.values() for place in leaves(tree)}
    shapes = {
        place: graph.batch(source.shape or (1,) * (place in columns))
        for place, source in sources.items()
    }
    gather = batches.gather_in_python if data.bindings is None else batches.gather
    gathered = gather(shapes=shapes, rows=data.rows, shuffle_seed=shuffle_seed)
    symbols = dict(zip(shapes, gathered if len(shapes) > 1 else [gathered], strict=True))
    x, y, weights = (each(symbols.get, places.get(r)) for r in ("inputs", "targets", "weights"))
    graph.sparse_input = x if data.has_few_entries else None
    return x, y, weights


def record_gradients(
    network: Network, graph: Recording, data: Dataset, loss: Any, shuffle_seed: int | None
) -> None:
    """From the batch to every parameter's gradient, and with `keep_all` to the input's too."""
    x, y, weights = record_batch(graph, data, loss, shuffle_seed)
    out = graph.forward(network.layers, x)
    value, seed = record_loss(
        graph, loss, out, y, weights, rows=data.rows, shuffle_seed=shuffle_seed
    )
    require_no_mask_as_index(graph, x, data.inputs)
    if isinstance(loss, RowLoss) and data.targets:
        require_no_mask_as_index(graph, y, data.targets)
    graph.backward(network.all_layers, value, seed, x if graph.keep_all else None)


def learning_parameters(
    network: Network, default: Regularizer | None
) -> dict[Parameter, Regularizer | None]:
    """Each parameter that training changes, with the regularizer that applies to it."""
    return {
        parameter: (vars(layer).get("regularizer") or default) if parameter.penalized else None
        for layer in network.all_layers
        for parameter in layer._parameters.values()
        if parameter.learned and layer.trainable
    }


def require_reach(network: Network, optimizer: Optimizer, regularizer: Regularizer | None) -> None:
    """Refuses a penalty or a decay that has nothing to act on."""
    if any(p.penalized for layer in network.all_layers for p in layer._parameters.values()):
        return
    penalty = as_l1l2(regularizer)
    acts = isinstance(regularizer, MaxNorm) or penalty.l1 or penalty.l2
    if acts or optimizer.weight_decay:
        raise ValueError(
            f"{regularizer if acts else 'weight_decay'} would do nothing, as no parameter of this "
            "model is penalized. Declare one with add_parameter(name, initial, penalized=True)"
        )


def record_penalties(learning: dict[Parameter, Regularizer | None], n: int) -> None:
    for p, regularizer in learning.items():
        penalty = as_l1l2(regularizer)
        if penalty.l1 or penalty.l2:
            settings = dict(l1=penalty.l1 / n, l2=penalty.l2 / n, proximal=penalty.proximal)
            updates.penalize(p.value, p.gradient, **settings)


def record_update(
    network: Network, optimizer: Optimizer, default: Regularizer | None, n: int
) -> None:
    """Penalties, clipping, the optimizer's rule and constraints."""
    learning = learning_parameters(network, default)
    record_penalties(learning, n)
    if optimizer.clip_norm is not None and learning:
        updates.clip_gradients(*(p.gradient for p in learning), limit=optimizer.clip_norm)

    moments = {p: [p.within(flat) for flat in network.store.moments] for p in learning}
    missed = network.missed_steps()
    if (
        isinstance(optimizer, BuiltInOptimizer)
        and type(optimizer).update is BuiltInOptimizer.update
    ):
        for p in learning:
            settings = optimizer._settings(steps.PerStep(steps.MOMENT_COUNT, -missed.get(p, 0)))
            settings |= dict(lr=RATE, weight_decay=optimizer.weight_decay * p.penalized)
            kept = moments[p] if moments[p] else (None,)  # plain SGD has no velocity
            OPS[optimizer._kernel](p.value, p.gradient, *kept, **settings)
    else:
        _users_update(optimizer, moments, missed)(lr=RATE, step=steps.PerStep(steps.MOMENT_COUNT))

    for p, regularizer in learning.items():
        if isinstance(regularizer, MaxNorm):
            _max_norm(p.value, regularizer.limit)
        elif (penalty := as_l1l2(regularizer)).proximal:
            updates.soft_threshold(p.value, l1=penalty.l1 / n, lr=RATE)


def _max_norm(W: Symbol, limit: float) -> None:
    """A unit's weights are those under one index of the first axis."""
    if W.transposed or len(W.shape) < 2:
        return updates.max_norm(W, limit=limit)
    with tensors_for(current_graph()):
        lengths = np.sqrt(np.square(Tensor(W)).sum(tuple(range(1, len(W.shape))), keepdims=True))
        assign(W, symbol_of(Tensor(W) * (limit / np.maximum(lengths, limit))))


def _users_update(
    optimizer: Optimizer, moments: dict[Parameter, list[Symbol]], missed: dict[Parameter, int]
) -> Op:
    is_first = True

    def run(runner: Any, lr: float, step: int) -> None:
        nonlocal is_first
        # Copies first, so that an exception leaves the model as it was.
        updated: list[tuple[Any, Any]] = []
        changed = np.zeros(1 + optimizer.moments, bool)  # W, and each moment
        for parameter, kept in moments.items():
            W, dW, *arrays = map(runner.read, (parameter.value, parameter.gradient, *kept))
            W *= 1 - lr * optimizer.weight_decay * parameter.penalized
            before = [array.copy() for array in (W, *arrays)] if is_first else []
            if optimizer.update(W, dW, arrays, lr, step - missed.get(parameter, 0)) is not None:  # type: ignore[func-returns-value]
                raise TypeError("update must change W in place (W -= ...) and return nothing")
            if is_first:
                changed |= ~np.array(list(map(np.array_equal, before, (W, *arrays))))
            updated += zip((parameter.value, *kept), (W, *arrays), strict=True)
        if is_first and lr and moments and not changed.all():
            by_size = sorted((p.shape for p in moments), key=np.prod, reverse=True)
            require_in_place(optimizer, {len(shape): shape for shape in by_size}.values())
        is_first &= not lr
        for symbol, values in updated:
            symbol.array[...] = values

    return Op(run, {}, name=f"{type(optimizer).__name__}.update", is_users=True)
