"""Records the parts of a step that are not layers: reading a batch, the loss and the update."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._engine import steps
from ._engine.parameters import Parameter
from ._engine.program import Buffer, Memory, PerStep, Program
from ._engine.sources import INPUTS, TARGETS, WEIGHTS, Dataset
from ._network import Network
from .layers.chain import record_backward, record_forward
from .losses import AnyLoss, call_loss, runs_natively
from .optimizers import BuiltInOptimizer, Optimizer, require_in_place
from .regularizers import MaxNorm, Regularizer, as_l1l2

RATE = PerStep(steps.RATE)


def record_batch(
    network: Network, program: Program, data: Dataset, places: list[int], shuffle_seed: int | None
) -> dict[int, Buffer]:
    """Buffers that hold each step's rows of the sources at these places."""
    buffers = {place: Buffer(data.sources()[place].shape or (1,)) for place in places}
    if network.backend == "native" and data.bindings is not None:
        settings = dict(places=places, rows=data.rows, shuffle_seed=shuffle_seed)
        program.call("gather", out=tuple(buffers.values()), **settings)
        return buffers

    def gather(memory: Memory) -> None:
        batch = memory.batch(shuffle_seed)
        for place, buffer in buffers.items():
            memory.write(buffer, batch[place].reshape(-1, *buffer.shape))

    program.python(gather, *buffers.values())
    return buffers


def record_gradients(
    network: Network, program: Program, data: Dataset, loss: Any, shuffle_seed: int | None
) -> None:
    """From the batch to every parameter's gradient, and with `keep_all` to the input's too."""
    places = list(data.sources()) if runs_natively(loss) else [INPUTS]
    batch = record_batch(network, program, data, places, shuffle_seed)
    out = record_forward(network.layers, program, batch[INPUTS])
    dout = Buffer(out.shape)
    if runs_natively(loss):
        inputs, outputs = (out, batch[TARGETS], batch.get(WEIGHTS)), (PerStep(steps.LOSS), dout)
        program.call(f"{loss.name}_loss", *inputs, out=outputs, **loss._settings())
    else:
        _record_users_loss(program, loss, out, dout, shuffle_seed)
    record_backward(network.layers, program, dout, to_input=program.keep_all)


def _record_users_loss(
    program: Program, loss: AnyLoss, out: Buffer, dout: Buffer, shuffle_seed: int | None
) -> None:
    def run(memory: Memory) -> None:
        batch = memory.batch(shuffle_seed)
        value, gradient = call_loss(loss, memory.read(out), batch[TARGETS], batch.get(WEIGHTS))
        name = getattr(loss, "__name__", type(loss).__name__)
        program.blame_if_not_finite(f"the loss {name}", [np.array(value), gradient], memory, out)
        memory.step[steps.LOSS] = value
        memory.write(dout, gradient)

    program.python(run, out, dout)
    program.has_users_pass = True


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


def record_penalties(
    program: Program, learning: dict[Parameter, Regularizer | None], n: int
) -> None:
    for parameter, regularizer in learning.items():
        penalty = as_l1l2(regularizer)
        if penalty.l1 or penalty.l2:
            settings = dict(l1=penalty.l1 / n, l2=penalty.l2 / n, proximal=penalty.proximal)
            W, dW = parameter.value, parameter.gradient
            program.call("penalize", W, dW, out=(PerStep(steps.PENALTY),), **settings)


def record_update(
    network: Network, program: Program, optimizer: Optimizer, default: Regularizer | None, n: int
) -> None:
    """Penalties, clipping, the optimizer's rule, constraints and running statistics."""
    learning = learning_parameters(network, default)
    record_penalties(program, learning, n)
    if optimizer.clip_norm is not None:
        program.call("clip_gradients", *(p.gradient for p in learning), limit=optimizer.clip_norm)

    moments = {p: [p.within(flat) for flat in network.store.moments] for p in learning}
    missed = network.missed_steps()
    if (
        isinstance(optimizer, BuiltInOptimizer)
        and type(optimizer).update is BuiltInOptimizer.update
    ):
        for p in learning:
            settings = optimizer._settings(PerStep(steps.MOMENT_COUNT, -missed.get(p, 0)))
            inputs = (p.value, p.gradient, *moments[p])
            decay = optimizer.weight_decay * p.penalized
            program.call(optimizer._kernel, *inputs, lr=RATE, weight_decay=decay, **settings)
    else:
        _record_users_optimizer(program, optimizer, moments, missed)

    for parameter, regularizer in learning.items():
        if isinstance(regularizer, MaxNorm):
            program.call("max_norm", parameter.value, limit=regularizer.limit)
        elif (penalty := as_l1l2(regularizer)).proximal:
            program.call("soft_threshold", parameter.value, l1=penalty.l1 / n, lr=RATE)
    program.record_deferred()


def _record_users_optimizer(
    program: Program,
    optimizer: Optimizer,
    moments: dict[Parameter, list[Buffer]],
    missed: dict[Parameter, int],
) -> None:
    is_first = True

    def run(memory: Memory) -> None:
        nonlocal is_first
        lr, step = float(memory.step[steps.RATE]), int(memory.step[steps.MOMENT_COUNT])
        # Copies first, so that an exception leaves the model as it was.
        updated: list[tuple[Buffer, Any]] = []
        changed = np.zeros(1 + optimizer.moments, bool)  # W, and each moment
        for parameter, kept in moments.items():
            W, dW, *arrays = map(memory.read, (parameter.value, parameter.gradient, *kept))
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
        for buffer, values in updated:
            memory.write(buffer, values)

    program.python(run)
