"""Shuffles and dropout masks are hashes, so their quality has to be shown."""

from collections import Counter
from math import factorial

import numpy as np
import pytest
from scipy.stats import chisquare

import fastnn as nn
from fastnn.reference.hashing import shuffled_rows


def orders(n, epochs, seed=0, **options):
    """The order in which each epoch's rows reach the first layer."""
    seen = []

    class Spy(nn.Layer):
        def forward(self, x, training):
            seen.extend(x[:, 0] if training else ())
            return x

    rows = np.arange(n)[:, None]
    options = dict(loss="mse", epochs=epochs, batch_size=max(1, n // 3), **options)
    nn.Sequential([Spy()], seed=seed).fit(rows, rows, **options)
    return np.array(seen, int).reshape(epochs, n)


@pytest.mark.parametrize("n", [1, 2, 3, 16, 17, 255, 256, 257, 1025, 70_001])
def test_each_epoch_sees_every_row_once(n):
    assert (np.sort(orders(n, 3)) == np.arange(n)).all()


def test_the_order_depends_on_the_seed_and_the_epoch_unless_it_is_off():
    assert len({tuple(order) for seed in range(5) for order in orders(30, 5, seed)}) == 25
    assert (orders(30, 2, shuffle=False) == np.arange(30)).all()


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_every_order_of_a_few_rows_is_equally_likely(n):
    counts = Counter(map(tuple, orders(n, 1500).tolist()))
    assert len(counts) == factorial(n) and chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize("n", [16, 100, 1000, 2**31 - 1])
def test_neighbouring_positions_get_unrelated_rows(n):
    first, second = np.array([shuffled_rows(np.arange(2), n, seed) for seed in range(1200)]).T
    bins = 16 if n == 16 else 20
    assert chisquare(np.bincount(first * bins // n)).pvalue > 1e-3
    gaps = np.bincount((second - first) % n % bins)
    assert chisquare(gaps[1:]).pvalue > 1e-3  # a gap of zero is impossible


def test_batches_of_sorted_rows_vary_like_random_samples():
    n, size = 50_000, 50
    means = orders(n, 4).reshape(-1, size).mean(axis=1)
    assert means.var() == pytest.approx(n**2 / 12 / size, rel=0.08)


def masks(p, shape, steps, seed=0):
    model = nn.Sequential([nn.Dropout(p)], seed=seed)
    return np.array([model.forward(np.ones(shape), training=True) > 0 for _ in range(steps)])


@pytest.mark.parametrize("p", [0.01, 0.2, 0.5, 0.9])
def test_masks_are_independent_over_steps_rows_and_columns(p):
    z = (masks(p, (100, 200), 50) - (1 - p)) / np.sqrt(p * (1 - p))
    assert abs(z.mean()) < 4 / np.sqrt(z.size)
    for axis in range(3):
        sums = z.sum(axis=axis) / np.sqrt(z.shape[axis])
        assert sums.var() == pytest.approx(1, abs=0.08)
        for lag in (1, 2, 3, 8, 16):
            assert abs((z * np.roll(z, lag, axis)).mean()) < 4.5 / np.sqrt(z.size)


def test_no_two_columns_share_a_mask():
    correlations = np.corrcoef(masks(0.5, (20_000, 128), 1)[0].T) - np.eye(128)
    assert abs(correlations).max() < 5 / np.sqrt(20_000)


def test_layers_and_seeds_draw_masks_of_their_own():
    twice = nn.Sequential([nn.Dropout(0.5), nn.Dropout(0.5)], seed=0)
    kept = twice.forward(np.ones((200, 200)), training=True) > 0
    assert kept.mean() == pytest.approx(0.25, abs=0.01)
    first, second = (masks(0.5, (200, 200), 2, seed) for seed in (0, 1))
    for a, b in ((first[0], second[0]), (first[1], second[0])):
        assert (a == b).mean() == pytest.approx(0.5, abs=0.01)
