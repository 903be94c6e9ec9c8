"""Narrow networks with large batches train on bundles of samples (src_c/bundles.h)."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from model_helpers import (
    assert_gradients_match_differences,
    jiggle,
    labelled,
    state,
    threads,
)
from numpy.testing import assert_allclose, assert_array_equal
from op_cases import Recorded, draw

import fastnn as nn
from fastnn._compiler import bundles, program
from fastnn._graph.reverse import backpropagate
from fastnn._ops.moving import total
from fastnn.layers.chain import walk

NETWORKS = {
    "ReLU": (lambda: [nn.Dense(35), nn.ReLU(), nn.Dense(17, bias=False), nn.ReLU()], (5,)),
    "one unit": (lambda: [nn.Dense(1), nn.Sigmoid()], (1,)),
    "widest": (lambda: [nn.Dense(48), nn.GELU(), nn.Dense(6), nn.LeakyReLU()], (48,)),
    "a branch": (lambda: [nn.Dense(9), nn.Residual([nn.Dense(9), nn.Tanh()]), nn.SiLU()], (3,)),
    "frozen": (lambda: [nn.Dense(7, trainable=False), nn.ReLU(), nn.Dense(4), nn.ReLU()], (2,)),
}
each_network = pytest.mark.parametrize("name", NETWORKS)


@pytest.fixture(autouse=True)
def must_use_bundles(monkeypatch):
    kernels, encode = set(), program.encode

    def noting_kernels(stages, *sizes):
        kernels.update(call.split.kernel for stage in stages for call in stage.calls)
        return encode(stages, *sizes)

    monkeypatch.setattr(program, "encode", noting_kernels)
    monkeypatch.setattr(bundles, "MOST_WORK", np.inf)  # or AVX-512 would skip some
    yield
    assert "bundled_forward" in kernels


def model_of(name, **options):
    return nn.Sequential([*NETWORKS[name][0](), nn.Dense(3)], seed=0, **options)


def results(name, form=np.asarray, **options):
    """Batches of 1,100 and 37 rows: the second fills one bundle in part and few tasks."""
    X, y = labelled(1137, NETWORKS[name][1])
    model = model_of(name, **options)
    history = model.fit(
        form(X),
        y,
        loss=nn.CrossEntropy(label_smoothing=0.1),
        optimizer=nn.SGD(0.1, momentum=0.5),
        sample_weight=1 + y,
        batch_size=1100,
        epochs=2,
    )
    return np.r_[state(model), history["loss"]]


@each_network
@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-13), ("float32", 1e-5)])
def test_training_follows_numpy(name, dtype, tolerance):
    expected = results(name, dtype=dtype, backend="numpy")
    assert_allclose(results(name, dtype=dtype), expected, tolerance, tolerance)


@each_network
def test_any_number_of_threads_gives_the_same_bits(name):
    expected = results(name)
    for count in (1, 3, 16):
        with threads(count):
            assert_array_equal(results(name), expected)


FORMS = {
    "sparse": scipy.sparse.csr_array,
    "Fortran": np.asfortranarray,
    "long double": np.longdouble,
    "the model's dtype": np.float32,
    "stored backwards": lambda X: np.float32(X[::-1]).copy()[::-1],
    "between NaNs": lambda X: np.pad(np.float32(X), 1, constant_values=np.nan)[1:-1, 1:-1],
}


@each_network
@pytest.mark.parametrize("form", FORMS)
def test_inputs_in_any_form_give_the_same_bits(name, form):
    assert_array_equal(results(name, FORMS[form]), results(name, np.float64))


@each_network
@pytest.mark.parametrize("rows", [128, 333, 11_111, 33_333])
def test_a_trace_has_the_bits_of_training_and_of_prediction(name, rows):
    X, y = labelled(rows, NETWORKS[name][1])
    model = model_of(name)
    trace = model.trace(X, y, loss="cross_entropy")
    assert_array_equal(trace[-1].output, model.predict(X))
    model.fit(X, y, loss="cross_entropy", batch_size=rows, shuffle=False)
    for traced, layer in zip(trace.by_position.values(), walk(model.layers), strict=True):
        if isinstance(layer, nn.Dense) and layer.trainable:
            assert_array_equal(layer.dW, traced.dW)


@pytest.mark.parametrize("name", ["one unit", "a branch"])
def test_gradients_match_finite_differences(name, rng):
    shape = NETWORKS[name][1]
    model = jiggle(model_of(name, dtype="float64").build(shape), rng)
    assert_gradients_match_differences(model, rng.normal(size=(131, *shape)), rng)


def test_lanes_without_a_sample_add_nothing_even_if_their_loss_overflows():
    model = nn.Sequential([nn.Dense(1)]).build((1,))
    model.layers[0].W[...], model.layers[0].b[...] = -1, 1000  # e^1000 for an input of 0
    X, y = np.full((129, 1), 1000), np.ones(129)
    history = model.fit(X, y, loss="poisson", batch_size=129)
    assert history["loss"] == [1] and model.layers[0].db == 0


@pytest.mark.parametrize("activation", [nn.ReLU, nn.GELU])
def test_nor_if_a_hidden_layer_overflows(activation):
    layers = [nn.Dense(1), nn.ReLU(), nn.Dense(1), activation(), nn.Dense(1)]
    model = nn.Sequential(layers).build((1,))
    layers[0].W[...], layers[0].b[...], layers[2].W[...] = -1, 1e20, 1e20
    history = model.fit(np.full((129, 1), 2e20), np.ones(129), loss="mse", batch_size=129)
    assert history["loss"] == [1] and layers[2].dW == layers[4].dW == 0


@settings(max_examples=60)
@given(
    st.lists(st.integers(1, 48), min_size=2, max_size=4),
    st.integers(128, 700),
    st.integers(0, 70),
    st.sampled_from(["mse", "mae", "huber", "poisson", "binary_cross_entropy", "cross_entropy"]),
)
def test_any_widths_and_losses_follow_numpy(widths, batch_size, more_rows, loss):
    rng = np.random.default_rng(batch_size)
    inputs, *hidden, outputs = widths
    outputs = max(outputs, 2) if loss == "cross_entropy" else outputs
    X = rng.normal(size=(batch_size + more_rows, inputs))
    y = rng.dirichlet(np.ones(outputs), len(X))

    def trained(backend):
        layers = [layer for units in hidden for layer in (nn.Dense(units), nn.ReLU())]
        model = nn.Sequential(
            [*layers, nn.Dense(outputs)], seed=0, dtype="float64", backend=backend
        )
        history = model.fit(X, y, loss=loss, optimizer=nn.SGD(0.1), batch_size=batch_size)
        return np.r_[state(model), history["loss"]]

    assert_allclose(trained("native"), trained("numpy"), 1e-12, 1e-12)


def test_a_bias_gets_its_gradient_without_the_weights():
    case = draw("dense_forward", 400, 3, "float64", inputs=5)
    case.inputs[2] = np.ones(3)
    upstream = np.random.default_rng(0).normal(size=(400, 3))
    with Recorded(case) as graph:
        Z, b = case.op(*graph.inputs), graph.inputs[2]
        db = backpropagate(graph, [(Z, graph.given(upstream))], [b], total)[b]
    assert_allclose(graph.results([Z, db])[1], upstream.sum(axis=0))
