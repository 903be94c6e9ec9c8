"""JAX: a whole epoch in one jitted scan, with donated buffers."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bench.networks import Network

ACTIVATIONS = {"relu": jax.nn.relu, "sigmoid": jax.nn.sigmoid, "tanh": jnp.tanh}
OPTIMIZERS = {"adam": optax.adam, "sgd": optax.sgd}

jax.config.update("jax_cpu_enable_async_dispatch", False)
jax.config.update("jax_compilation_cache_dir", f"{tempfile.gettempdir()}/fastnn-bench-jax")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _initial_state(network: Network) -> tuple[list, list]:
    """Each layer's parameters, and its running mean and variance if it has batch norm."""
    *hidden, last = network.initial_weights()
    parameters, statistics = [], []
    for W in [*hidden, last]:
        zeros, ones = np.zeros(len(W), W.dtype), np.ones(len(W), W.dtype)
        normalized = W is not last and (W.ndim == 4 or network.batch_norm)
        layer = {"W": np.moveaxis(W, 0, -1), "shift": zeros}
        parameters.append(layer | {"gamma": ones} if normalized else layer)
        statistics.append((zeros, ones) if normalized else None)
    return jax.tree.map(jnp.array, (parameters, statistics))


def _batch_norm(Z, gamma, running):
    axes, m = tuple(range(Z.ndim - 1)), Z.size // Z.shape[-1]
    mean = Z.mean(axes)
    var = jnp.square(Z - mean).mean(axes)
    running = (0.9 * running[0] + 0.1 * mean, 0.9 * running[1] + 0.1 * m / (m - 1) * var)
    return (Z - mean) * (gamma * jax.lax.rsqrt(var + 1e-5)), running


def _max_pool(A):
    rows, height, width, channels = A.shape
    return A.reshape(rows, height // 2, 2, width // 2, 2, channels).max((2, 4))


def _loss(network, parameters, statistics, A, y, key):
    updated = []
    for index, (layer, running) in enumerate(zip(parameters, statistics, strict=True)):
        is_convolution = layer["W"].ndim == 4
        if is_convolution:
            layout = ("NHWC", "HWIO", "NHWC")
            Z = jax.lax.conv_general_dilated(A, layer["W"], (1, 1), "SAME", None, None, layout)
        else:
            Z = A.reshape(len(A), -1) @ layer["W"]
        if running is not None:
            Z, running = _batch_norm(Z, layer["gamma"], running)
        updated.append(running)
        Z = Z + layer["shift"]
        if is_convolution:
            A = _max_pool(jax.nn.relu(Z))
        elif index < len(parameters) - 1:
            A = ACTIVATIONS[network.activation](Z)
            if network.dropout:
                keep = np.float32(1 - network.dropout)
                kept = jax.random.bernoulli(jax.random.fold_in(key, index), keep, A.shape)
                A = jnp.where(kept, A / keep, 0)
    if network.outputs == 1:
        return jnp.square(Z - y).mean(), updated
    return optax.softmax_cross_entropy_with_integer_labels(Z, y).mean(), updated


def scanned_steps(loss_of: Callable, optimizer: Any, unroll: bool = False) -> Callable:
    """`run(state, X, y, order, seed)` takes a step on each row of indices in `order`.

    `loss_of(parameters, statistics, X, y, key)` returns the loss and the new statistics.
    """
    gradient = jax.value_and_grad(loss_of, has_aux=True)

    def step(X, y, state, batch):
        (parameters, statistics, moments), (rows, key) = state, batch
        X, y = jax.tree.map(lambda array: array[rows], (X, y))
        (loss, statistics), gradients = gradient(parameters, statistics, X, y, key)
        updates, moments = optimizer.update(gradients, moments, parameters)
        return (optax.apply_updates(parameters, updates), statistics, moments), loss

    @partial(jax.jit, donate_argnums=0)
    def run(state, X, y, order, seed):
        keys = jax.random.split(jax.random.key(seed), len(order))
        state, losses = jax.lax.scan(partial(step, X, y), state, (order, keys), unroll=unroll)
        return state, losses.mean()

    return run


def epoch_loop(run: Callable, state: tuple, X: Any, y: Any, batch: int) -> Callable[[int], float]:
    """X may be a dict of arrays, and y may be None."""
    X, y = jax.device_put((X, y))
    rows, rng = len(jax.tree.leaves(X)[0]), np.random.default_rng(0)

    def fit(epochs: int) -> float:
        nonlocal state
        for _ in range(epochs):
            # NumPy shuffles several times faster than jax.random.permutation, which sorts.
            order = rng.permutation(rows).astype(np.int32).reshape(-1, batch)
            state, loss = run(state, X, y, order, rng.integers(2**31, dtype=np.int32))
        return float(loss)

    return fit


def trainer(network: Network) -> Callable[[int], float]:
    jax.config.update("jax_enable_x64", network.dtype == "float64")
    optimizer = OPTIMIZERS[network.optimizer](network.learning_rate)
    unroll = bool(network.filters)  # XLA's convolutions are several times slower inside a loop
    run = scanned_steps(partial(_loss, network), optimizer, unroll)
    parameters, statistics = _initial_state(network)
    state = (parameters, statistics, optimizer.init(parameters))
    return epoch_loop(run, state, *network.data(), network.batch)


def trainer_of_many(network: Network, count: int) -> Callable[[int], float]:
    """So many copies, each with its own batches and masks, as one vmap over the epoch's scan."""
    optimizer = OPTIMIZERS[network.optimizer](network.learning_rate)
    one = scanned_steps(partial(_loss, network), optimizer)
    run = jax.jit(jax.vmap(one, in_axes=(0, None, None, 0, 0)), donate_argnums=0)
    parameters, statistics = _initial_state(network)
    state = (parameters, statistics, optimizer.init(parameters))
    states = jax.tree.map(lambda array: jnp.repeat(array[None], count, axis=0), state)
    X, y = jax.device_put(network.data())
    rng, rows = np.random.default_rng(0), np.tile(np.arange(len(X), dtype=np.int32), (count, 1))

    def fit(epochs: int) -> float:
        nonlocal states
        for _ in range(epochs):
            orders = rng.permuted(rows, axis=1).reshape(count, -1, network.batch)
            states, losses = run(
                states, X, y, orders, rng.integers(2**31, size=count, dtype=np.int32)
            )
        return float(losses.mean())

    return fit
