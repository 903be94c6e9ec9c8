"""Products skip zeros and closed ReLUs when there are many. No number may show it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnn as nn
from fastnn import kernels
from fastnn._compiler import threads as _threads
from fastnn._ops import dense
from fastnn.layers.chain import walk


def mostly_zeros(rng, shape, dtype="float32"):
    return (rng.normal(size=shape) * (rng.random(shape) < 0.3)).astype(dtype)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    rows=st.integers(16, 300),
    inputs=st.integers(16, 230),
    units=st.integers(90, 230),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_a_batch_with_zeros_has_the_bits_of_its_rows_taken_alone(rows, inputs, units, dtype):
    """A lone row is never worth a search for zeros, so it goes through the plain tile."""
    rng = np.random.default_rng(rows)
    A, dZ = mostly_zeros(rng, (rows, inputs), dtype), mostly_zeros(rng, (rows, units), dtype)
    W, b = rng.normal(size=(units, inputs)).astype(dtype), rng.normal(size=units).astype(dtype)
    Z, (dA, _, _) = kernels.dense_forward(A, W, b), kernels.dense_backward(dZ, A, W)
    for i in (0, rows // 2, rows - 1):
        np.testing.assert_array_equal(Z[i], kernels.dense_forward(A[[i]], W, b)[0])
        np.testing.assert_array_equal(dA[i], kernels.dense_backward(dZ[[i]], A[[i]], W)[0][0])


@pytest.mark.parametrize("with_zeros", ["A", "dZ"])
@pytest.mark.parametrize(("rows", "inputs", "units"), [(70, 97, 131), (600, 500, 100)])
def test_weight_gradients_of_whole_numbers_are_exact(with_zeros, rows, inputs, units):
    rng = np.random.default_rng(0)
    arrays = {"dZ": rng.integers(1, 9, (rows, units)), "A": rng.integers(1, 9, (rows, inputs))}
    arrays[with_zeros] *= rng.random(arrays[with_zeros].shape) < 0.3
    dZ, A = (array.astype("float32") for array in arrays.values())
    _, dW, _ = kernels.dense_backward(dZ, A, np.ones((units, inputs), "float32"))
    np.testing.assert_array_equal(dW, arrays["dZ"].T @ arrays["A"])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("order", "CF")
def test_zero_times_a_weight_that_is_not_finite_is_nan(bad, order):
    A, W = mostly_zeros(np.random.default_rng(0), (40, 100)), np.ones((120, 100), "float32", order)
    A[:, 70], W[5, 70] = 0, bad
    found = np.isnan(kernels.dense_forward(A, W))
    assert found[:, 5].all() and found.sum() == len(A)


def test_a_nan_among_zeros_is_not_skipped():
    A = mostly_zeros(np.random.default_rng(0), (40, 100))
    A[7, 99] = np.nan
    found = np.isnan(kernels.dense_forward(A, np.ones((120, 100), "float32")))
    assert found[7].all() and found.sum() == 120


class Unchanged(nn.Layer):
    def forward(self, X, training):
        return X

    def backward(self, dout):
        return dout


NETWORKS = {
    "ReLU": lambda: [nn.Dense(133), nn.ReLU(), nn.Dense(101), nn.ReLU()],
    "batch norm and dropout": lambda: [
        layer
        for units in (270, 230)
        for layer in (nn.Dense(units), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.4))
    ],
    "few open gates": lambda: [
        layer
        for units in (77, 203, 531)
        for layer in (nn.Dense(units), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.7))
    ],
    "a gradient that two branches read": lambda: [
        *(nn.Dense(100), nn.Residual([nn.Dense(100), nn.ReLU()], shortcut=[nn.ReLU()])),
        *(nn.Dense(100), nn.ReLU()),
    ],
    "a ReLU that training never reaches": lambda: [
        nn.Residual([nn.Dense(100), nn.ReLU(), nn.Dropout(0.5)], shortcut=[nn.ReLU()]),
        *(nn.Dense(200), nn.Tanh()),
    ],
    "a user's layer": lambda: [
        *(nn.Dense(100), Unchanged(), nn.ReLU(), nn.Dropout(0.2), nn.Dense(100), nn.ReLU()),
        *(nn.Dropout(0.7), nn.Dense(150), Unchanged(), nn.Dropout(0.2), nn.Dense(100), nn.ReLU()),
    ],
}


def stepped(network, rows, **options):
    """A trace, and the model after the step that was traced."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, 100)), rng.integers(5, size=rows)
    model = nn.Sequential([*NETWORKS[network](), nn.Dense(5)], seed=0, **options)
    trace = model.trace(X, y, loss="cross_entropy")
    model.fit(X, y, loss="cross_entropy", optimizer=nn.SGD(0.1), batch_size=rows)
    return trace, model


def weight_gradients(layers):
    return np.concatenate([layer.dW.ravel() for layer in layers if hasattr(layer, "W")])


@pytest.mark.parametrize("rows", [37, 150])
@pytest.mark.parametrize("network", NETWORKS)
def test_training_has_the_bits_of_a_trace_on_any_threads(network, rows, monkeypatch):
    """A trace computes every element of every gradient, and training only those that count."""
    trace, _ = stepped(network, rows)
    for threads in (1, 3):
        monkeypatch.setattr(_threads, "forced", threads)
        found = weight_gradients(walk(stepped(network, rows)[1].layers))
        np.testing.assert_array_equal(found, weight_gradients(trace.by_position.values()))


@pytest.mark.parametrize("network", NETWORKS)
def test_gradients_agree_with_numpy(network):
    _, expected = stepped(network, 150, dtype="float64", backend="numpy")
    _, model = stepped(network, 150, dtype="float64")
    np.testing.assert_allclose(
        weight_gradients(model.layers), weight_gradients(expected.layers), rtol=0, atol=1e-13
    )


def test_dot_products_are_chosen_behind_nearly_closed_gates(monkeypatch):
    chosen, lower = [], dense.dense_backward.lower

    def noting(plan, dZ, *operands, **settings):
        if settings.get("by_dots"):
            chosen.append(dZ.columns)
        lower(plan, dZ, *operands, **settings)

    monkeypatch.setattr(dense.dense_backward, "lower", noting)
    stepped("few open gates", 37)
    assert chosen == [531, 203] * 2  # in the trace and in training


@pytest.mark.parametrize("trainable", [False, True])
def test_padding_stays_out_of_gradients_when_eps_is_subnormal(trainable):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(32, 5)), rng.integers(3, size=32)

    def first_gradient(backend):
        rest = [nn.Dense(701), nn.BatchNorm(eps=1e-40), nn.Dense(3)]
        for layer in rest:
            layer.trainable = trainable
        model = nn.Sequential([nn.Dense(20), nn.ReLU(), *rest], seed=0, backend=backend)
        model.fit(X, y, loss="cross_entropy")
        return model.layers[0].dW

    np.testing.assert_allclose(first_gradient("native"), first_gradient("numpy"), atol=1e-5)
