"""Habits of NumPy's users that random programs seldom come upon."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tensor_helpers import X, model_of


def changed_under_another_name(x):
    one = other = x * 1
    other += 1
    return one


def changed_copies(x):
    for copy in (x.copy(), x.flatten(), x[:, [0]], x.astype(float), np.tile(x, 1), np.pad(x, 0)):
        copy += 1
    return x


HABITS = [
    changed_under_another_name,
    changed_copies,
    lambda x: np.hstack([np.ones((x.shape[0], 1)), x]) / x.size,
    lambda x: np.eye(x.shape[0]) @ x / math.sqrt(x.shape[0]),
    lambda x: np.arange(x.shape[0])[:, None] + x[: x.shape[0] // 2].mean(0),
    lambda x: np.stack([row * i for i, row in enumerate(x)]),
    lambda x: sum(x.T),
    lambda x: x[range(len(x)), x.argmax(1)],
    lambda x: x[:, :2] * np.vstack([x.max(), 1]).T + np.hstack([x.min(), 2]),
    lambda x: np.diag(x @ x.T),
    lambda x: np.round(np.floor(x * 4) / 2),
    lambda x: np.full_like(x, 1.5, dtype=int) + np.sum(x, 1, int, keepdims=True),
    # With True and False, + is `or` and * is `and`.
    lambda x: (x > 0) + (x > 1) + abs(x > 0) + np.maximum(x > 0, x > 1),
    lambda x: (x > 0) @ np.ones((4, 2), bool),
    lambda x: np.einsum("ij,ij->i", x > 0, x > -1),
    lambda x: np.diff(x > 0),
    lambda x: (x[:, :1] > 0).prod(1) + (x[:, 1:2] > 0).sum(1),
]


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_means_the_same_on_tensors(habit, backend):
    model = model_of(lambda self, x: habit(x), backend)
    for rows in (12, 4, 7):
        assert_allclose(model.predict(X[:rows]), habit(X[:rows].copy()))


def test_the_gradient_of_a_vector_that_is_broadcast_to_one_row(backend):
    model = model_of(lambda self, x: x + x.sum(0) * np.array([[1, 2, 3, 4]]), backend)
    model.forward(X)
    assert_allclose(model.backward(np.ones_like(X)), np.tile([13, 25, 37, 49], (12, 1)))
