"""The ways the planner shares work between threads, at sizes large enough to need each."""

import numpy as np
import pytest
import scipy.sparse
from model_helpers import block, is_bundled

import fastnn as nn
from fastnn._compiler import teams
from fastnn._compiler import threads as _threads
from fastnn._native.builds import ISA


def convolutions(channels=40, stride=1):
    return [nn.Conv2D(channels, 3), nn.Tanh(), nn.Conv2D(20, 3, stride=stride), nn.Flatten()]


CASES = {
    "input columns": (lambda: block(40), (700,), 50),
    "input columns, then rows": (lambda: [nn.Dense(30), nn.Tanh()], (530,), 257),
    "several panels": (lambda: block(530) + block(272), (20,), 33),
    "stolen tasks": (lambda: block(17) + block(8), (4,), 1500),
    "packed transposes": (lambda: [nn.Dense(300), nn.Tanh(), nn.Dense(300)], (300,), 300),
    "joined ReLUs": (
        lambda: [
            nn.Inception(4, (3, 9), (2, 6), 3),
            nn.Inception(0, (3, 5), (2, 6), 0),
            nn.Flatten(),
        ],
        (6, 6, 2),
        5,
    ),
    "memory reused": (lambda: block(530) + block(530) + [nn.Dense(17), nn.Tanh()], (20,), 1100),
    "pieces of several images": (
        lambda: [nn.Conv2D(2, 3), nn.Tanh(), nn.Conv2D(3, 3), nn.Flatten()],
        (6, 7, 1),
        7,
    ),
    "patches in pieces": (lambda: convolutions(stride=(2, 1)), (34, 16, 3), 5),
    "lines in pieces": (lambda: convolutions(channels=100), (17, 16, 3), 5),
    "filters shared by rows": (convolutions, (8, 8, 3), 3),
}


def trained(case, threads, monkeypatch, form=np.asarray, **options):
    layers, shape, batch_size = CASES[case]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(batch_size + 3, *shape)).clip(0)
    monkeypatch.setattr(_threads, "forced", threads)
    model = nn.Sequential([*layers(), nn.Dense(5)], seed=0, **options)
    history = model.fit(
        form(X),
        rng.integers(5, size=len(X)),
        loss="cross_entropy",
        optimizer=nn.SGD(0.01, momentum=0.5),
        regularizer=nn.L2(0.1),
        batch_size=batch_size,
    )
    return np.r_[model.predict(X).ravel(), model.predict(X[:1])[0], history["penalty"]]


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_numpy(case, monkeypatch):
    expected = trained(case, None, monkeypatch, dtype="float64", backend="numpy")
    np.testing.assert_allclose(trained(case, 3, monkeypatch, dtype="float64"), expected, atol=1e-10)


@pytest.mark.parametrize("case", CASES)
def test_bits_do_not_depend_on_threads(case, monkeypatch):
    np.testing.assert_array_equal(trained(case, 1, monkeypatch), trained(case, 3, monkeypatch))


def test_an_infinite_gradient_meets_the_padding_alike_on_any_number_of_threads(monkeypatch):
    gradients = []
    for threads in (1, 2):
        monkeypatch.setattr(_threads, "forced", threads)
        # With more filters, Winograd's differences would turn every infinity into NaN.
        model = nn.Sequential([nn.Conv2D(15, 3), nn.Flatten(), nn.Dense(1)]).build((8, 8, 40))
        model.layers[0].W[...] = model.layers[2].W[...] = 0
        model.layers[2].W[0, 60] = 1e38  # for a pixel in the top line
        trace = model.trace(np.ones((3, 8, 8, 40)), np.full((3, 1), -100.0), loss="mse")
        gradients.append(trace[0].dW)
    assert np.isinf(gradients[0]).any()
    np.testing.assert_array_equal(*gradients)


@pytest.mark.parametrize("threads", [4, 7, 16])
@pytest.mark.parametrize("case", ["input columns", "input columns, then rows", "several panels"])
def test_large_teams_give_the_same_bits(case, threads, monkeypatch):
    expected = trained(case, 1, monkeypatch)
    np.testing.assert_array_equal(trained(case, threads, monkeypatch), expected)


@pytest.mark.parametrize("case", CASES)
def test_small_phases_on_fewer_threads_give_the_same_bits(case, monkeypatch):
    expected = trained(case, 1, monkeypatch)
    monkeypatch.setattr(teams, "most_threads", lambda useful: 1 + int(useful) % 4)
    np.testing.assert_array_equal(trained(case, 4, monkeypatch), expected)


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, np.asfortranarray])
def test_input_columns_are_gathered_from_any_storage(form, monkeypatch):
    expected = trained("input columns", 2, monkeypatch)
    np.testing.assert_array_equal(trained("input columns", 2, monkeypatch, form), expected)


@pytest.mark.parametrize(
    "widths, rows, bundled",
    [
        ((2, 20, 3, 1), 200, True),
        ((2, 20, 3, 1), 127, False),
        ((2, 49, 3, 1), 200, False),
        ((4, 32, 16, 4), 5000, True),
        ((32, 32, 32, 16), 200, "512" not in ISA),
    ],
)
def test_bundles_are_used_where_they_pay(widths, rows, bundled):
    model = nn.Sequential([nn.Dense(units) for units in widths[1:]], seed=0)
    model.fit(np.ones((rows, widths[0])), np.ones((rows, widths[-1])), loss="mse", batch_size=rows)
    assert is_bundled(model) == bundled
