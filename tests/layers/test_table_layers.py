"""Curves and TableNetwork, against NumPy's interpolation and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastnn as nn


@pytest.mark.parametrize("bins", [1, 2, 7])
def test_curves_interpolate_their_heights_before_and_after_summing(bins):
    X = np.vstack([np.random.default_rng(bins).uniform(-0.2, 1.2, (30, 3)), [0, 0.5, 1]])
    model = nn.Sequential([curves := nn.Curves(bins, 2)], seed=0, dtype="float64").build(3)
    heights = np.cumsum(curves.W, axis=1) * 6 / np.sqrt(bins)
    heights -= heights.mean(axis=1, keepdims=True)
    ends = np.linspace(0, 1, bins + 1)
    expected = [np.interp(X[:, j], ends, heights[j, :, k]) for j in range(3) for k in range(2)]
    assert_allclose(model.predict(X).T, expected, atol=1e-12)
    for _ in range(2):
        curves.sum_up()
        assert_allclose(model.predict(X).T, expected, atol=1e-12)


def inputs(rows=12):
    rng = np.random.default_rng(0)
    return {
        "numbers": rng.normal(size=(rows, 2)),
        "ranks": rng.random((rows, 2)),
        "choices": rng.integers([2, 3], size=(rows, 2)),
        "labels": rng.integers(5, size=(rows, 2)),
    }


@pytest.mark.parametrize("batch_norm", [False, True])
def test_the_network_has_the_gradients_of_finite_differences(batch_norm):
    sizes = dict(bins=3, curve_width=2, options=(2, 3), labels=5, label_width=2)
    network = nn.TableNetwork((4, 3), 2, smooth=True, batch_norm=batch_norm, label_l2=1, **sizes)
    model = nn.Sequential([network], seed=0)
    assert nn.check_gradients(model, inputs(), np.arange(12) % 2, loss="cross_entropy")


def test_a_missing_input_is_named():
    with pytest.raises(ValueError, match=r"keys \['numbers', 'ranks'\]"):
        nn.Sequential([nn.TableNetwork((4,), 1, bins=3)]).predict({"numbers": np.ones((2, 2))})


def test_a_dict_in_the_models_precision_is_predicted_and_checked_like_any_other():
    model = nn.Sequential([nn.TableNetwork((4,), 2, bins=3, options=(2, 3), labels=5)], seed=0)
    X = {key: array.astype(np.float32) for key, array in inputs().items()}
    expected = model.predict({key: array.tolist() for key, array in X.items()})
    assert np.array_equal(model.predict(X), expected)
    for key, wrong, message in [
        ("numbers", X["numbers"] * np.nan, "NaN"),
        ("numbers", X["numbers"][:5], "lengths differ"),
        ("ranks", X["ranks"][:, :1], "rows of shape"),
        ("labels", X["labels"] + 5, "5"),
    ]:
        with pytest.raises((ValueError, IndexError), match=message):
            model.predict(X | {key: wrong})
