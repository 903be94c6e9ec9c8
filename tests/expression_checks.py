"""What must hold for any program of `expressions.py`."""

from functools import partial

import numpy as np
from expressions import pattern, weighted
from model_helpers import slope, threads
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn
from fastnn._graph.trees import named

TOLERANCE = {"float64": 1e-10, "float32": 5e-4}


def assert_near(found, expected, tolerance):
    """Dicts of arrays, to a share of the largest value in each."""
    assert found.keys() == expected.keys()
    for key, exact in expected.items():
        assert np.shape(found[key]) == np.shape(exact), key
        limit = tolerance * max(1, np.abs(exact).max())
        assert_allclose(found[key], exact, 0, limit, equal_nan=False, err_msg=key)


def by_hand(model, x):
    """The outputs, and the gradients of their `weighted` sum."""
    out = model.forward({"x": x}, training=True)
    dx = model.backward({k: v / np.sqrt(1 + v * v) * pattern(v.shape[1:]) for k, v in out.items()})
    return out, dx | {k: v.copy() for k, v in model.layers[0].arrays("gradients").items()}


def assert_slopes(gradients, value, arrays):
    """Along a random direction for each array. A kink may lie within one step, but hardly both."""
    rng = np.random.default_rng(0)
    for name, array in arrays.items():
        direction = rng.normal(size=array.shape)
        terms = gradients[name] * direction
        slopes = (slope(value, array, direction, h) for h in (1e-6, 3e-8))
        limit = 1e-6 * max(1, np.abs(terms).sum(), abs(value()) / 10)
        assert any(abs(terms.sum() - found) < limit for found in slopes), name


def check_against_numpy(program, dtype):
    """Values against plain NumPy, and gradients against its finite differences."""
    exact = program.model(dtype="float64", backend="numpy")
    others = [program.model(dtype=dtype), program.model(dtype="float32", backend="numpy")]
    for rows in program.batches:
        x, weights = program.X[-rows:].copy(), {k: np.array(v) for k, v in program.weights.items()}
        stopped = []
        expected = program.in_numpy(x, weights, stop_gradient=partial(_noted, stopped))

        def value(x=x, weights=weights, stopped=stopped):
            held = iter(stopped)
            return weighted(program.in_numpy(x, weights, stop_gradient=lambda _: next(held)))

        out, gradients = by_hand(exact, x)
        assert_near(out, expected, TOLERANCE["float64"])
        assert_slopes(gradients, value, weights | {"x": x})
        for model in others:
            tolerance = TOLERANCE[model.dtype.name]
            found, its_gradients = by_hand(model, x)
            assert_near(found, expected, tolerance)
            assert_near(its_gradients, gradients, 10 * tolerance)
            if "batch norm" not in program.used:
                assert_near(model.predict({"x": x}), expected, tolerance)


def _noted(values, x):
    values.append(np.copy(x))
    return x


def check_derivatives(program, dtype):
    """Each order of `grad` in forward is the backward pass of the one before, which is checked."""
    x, before = program.X[-program.batches[0] :].copy(), None
    for order in range(3):
        exact = program.model(order, dtype="float64", backend="numpy")
        out, gradients = by_hand(exact, x)
        if before:
            assert_near(out, {"slope": before["x"]}, TOLERANCE["float64"])
            arrays = exact.layers[0].arrays() | {"x": x}
            assert_slopes(gradients, lambda m=exact: weighted(m.forward({"x": x})), arrays)
        before = gradients
    found, its_gradients = by_hand(program.model(order, dtype=dtype), x)
    assert_near(found, out, 10 * TOLERANCE[dtype])
    assert_near(its_gradients, gradients, 100 * TOLERANCE[dtype])


def _loss(out, y):
    return sum(
        (np.sin(v) * pattern(v.shape[1:])).mean(tuple(range(1, v.ndim))) for v in out.values()
    )


def trained(program, order=0, **options):
    """All that two epochs leave behind. Padding that is not zero would show in the penalty."""
    X, last = program.X, program.X[-program.batches[-1] :]
    if program.seed % 3 and X.ndim > 1:
        model = program.model(order, head=[nn.Tanh(), nn.Dense(2)], **options)
        data = dict(X=X, y=pattern((len(X), 2)), loss="mse")
    else:
        model = program.model(order, **options)
        data, last = dict(X={"x": X}, loss=nn.RowLoss(_loss)), {"x": last}
    history = model.fit(
        **data,
        optimizer=nn.Adam(0.003, eps=0.01),  # a smaller eps would magnify gradients of rounding
        regularizer=nn.L2(0.1),
        batch_size=program.batches[0],
        epochs=2,
        shuffle=False,  # or the batches would be evened out
    )
    predictions = named("out", model.predict(last))
    return model.layers[0].arrays() | predictions | {k: np.array(history[k]) for k in history}


def check_training(program, dtype, order=0):
    """Fused and in reused memory, the native backend follows NumPy's, on any number of threads."""
    with threads(1):
        native = trained(program, order, dtype=dtype)
    assert_near(native, trained(program, order, dtype=dtype, backend="numpy"), TOLERANCE[dtype])
    with threads(-3):
        for key, found in trained(program, order, dtype=dtype).items():
            assert_array_equal(found, native[key], key)
