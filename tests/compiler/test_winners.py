"""Training pools by winners, and a trace keeps the image. No bit may show the difference."""

import numpy as np
import pytest
from op_cases import Case, in_a_graph

import fastnn as nn
from fastnn._compiler import program
from fastnn._ops.images import gradient_of_winners, max_pool_with_winners
from fastnn.reference.window import Window

# The layers after a convolution, and whether the image can go.
NETWORKS = {
    "alone": (lambda: [nn.MaxPool2D(2)], True),
    "after ReLU": (lambda: [nn.ReLU(), nn.MaxPool2D(2)], True),
    "after batch norm": (lambda: [nn.BatchNorm(), nn.ReLU(), nn.MaxPool2D(3)], True),
    "overlapping": (lambda: [nn.ReLU(), nn.MaxPool2D((3, 4), stride=2, padding="same")], True),
    "with gaps": (lambda: [nn.ReLU(), nn.MaxPool2D(2, stride=3, padding=1)], True),
    "after dropout": (lambda: [nn.ReLU(), nn.Dropout(0.3), nn.MaxPool2D(3, stride=2)], False),
    "after tanh": (lambda: [nn.Tanh(), nn.MaxPool2D(2)], False),
    "of the same size": (lambda: [nn.MaxPool2D(3, stride=1, padding="same")], False),
}


@pytest.mark.parametrize("rows", [3, 40])
@pytest.mark.parametrize("name", NETWORKS)
def test_training_has_the_gradients_of_a_trace(name, rows, rng, monkeypatch):
    layers, by_winners = NETWORKS[name]
    model = nn.Sequential([nn.Conv2D(17, 3), *layers(), nn.Flatten(), nn.Dense(3)], seed=0)
    X, y = rng.integers(-1, 2, (rows, 10, 11, 16)), rng.integers(3, size=rows)
    first = model.build(X.shape[1:]).layers[0]
    first.W = rng.integers(-1, 2, first.W.shape) / 8  # so that maxima tie
    expected = model.trace(X, y, loss="cross_entropy")[0].dW

    ops, compiled = [], program.Program

    def noting(plan, nodes, lowerings):
        ops.extend(node.op for node in nodes)
        return compiled(plan, nodes, lowerings)

    monkeypatch.setattr(program, "Program", noting)
    model.fit(X, y, loss="cross_entropy", batch_size=None)
    assert (gradient_of_winners in ops) == by_winners
    assert expected.any()
    np.testing.assert_array_equal(first.dW, expected)


def test_winners_among_ties_infinities_and_nans(rng):
    A = rng.choice([-np.inf, 0, 1, np.inf, np.nan], (3, 7, 8, 19), p=[0.6, 0.15, 0.15, 0.05, 0.05])
    window = Window.over((7, 8), 3, 2, "same")
    found = in_a_graph(Case(max_pool_with_winners, [A], {"window": window}, len(A)))
    np.testing.assert_equal(list(found), list(max_pool_with_winners.reference(A, window)))
