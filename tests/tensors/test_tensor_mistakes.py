"""What cannot be recorded raises at the user's line, says the cure, and does no harm."""

import math
import random
import traceback

import numpy as np
import pytest
from model_helpers import state
from numpy.testing import assert_allclose, assert_array_equal
from tensor_helpers import X, model_of, y

import fastnn as nn
from fastnn import functional as F

TABLE = np.ones((5, 4))
generator = np.random.default_rng(0)

# Each is one line, and comes with some words of its error.
MISTAKES = [
    (lambda x: x if x.sum() > 0 else -x, "np.where"),
    (lambda x: max(x, 0), "np.maximum"),
    (lambda x: x * float(x.sum()), "Keep it a tensor"),
    (lambda x: x * math.exp(x[0, 0]), "in place of math's"),
    (lambda x: np.asarray(x), "Leave out np.asarray"),
    (lambda x: np.mean([x, x], axis=0), "np.stack"),
    (lambda x: TABLE[x.argmax(1)], "functional.take"),
    (lambda x: x * [1, 2, 3, 4][x[0].argmax()], "functional.take"),
    (lambda x: x[x > 0], r"np.where\(mask"),
    (lambda x: np.sort(x), "np.sort cannot be recorded.*argmax"),
    (lambda x: np.arctan(x), "np.arctan cannot be recorded.*Layer with a backward"),
    (lambda x: np.add.reduce(x), "np.add.reduce cannot be recorded"),
    (lambda x: x.view(-1, 4), "use reshape"),
    (lambda x: x.sum(dim=1), "np.sum got .*'dim'; write axis="),
    (lambda x: np.exp(x, where=x > 0), "np.exp got .*'where'"),
    (lambda x: x.__setitem__(0, 1), "cannot be written into. Make a new one"),
    (lambda x: np.zeros(x.shape).__iadd__(x), r"total = total \+ x"),
    (lambda x: np.zeros(x.shape).__setitem__(..., x), "collect tensors in a list"),
    (lambda x: x[:, :2].__iadd__(1) + x[:, :2], r"a = a \+ b"),
    (lambda x: np.einsum("ij->ji", x).__iadd__(1).T + x, r"a = a \+ b"),
    (lambda x: x + TABLE, r"\(12, 4\) and \(5, 4\) do not broadcast"),
    (lambda x: x @ TABLE, r"\(12, 4\) @ \(5, 4\).*Transpose"),
    (lambda x: x[:, 0] - x[:, :1], "pairing every row with every other"),
    (lambda x: x.reshape(5, -1), r"cannot reshape .*\(12, 4\)"),
    (lambda x: np.concatenate([x, x[:, 0]], 1), r"v\[:, None\]"),
    (lambda x: np.concatenate(x, x), "in one list"),
    (lambda x: np.take_along_axis(x, x.argmax(1), 1), "keepdims=True"),
    (lambda x: np.pad(x, -1), "use a slice"),
    (lambda x: np.tile(x, 0), "no elements"),
    (lambda x: x[:, 4:], "no elements"),
    (lambda x: x.sum(2), "axis 2 is out of bounds"),
    (lambda x: x[:, 4], "index 4 is out of range"),
    (lambda x: x[:, [0, -5]], "index -5 is out of range"),
    (lambda x: F.take(TABLE, x.argmax(1) * 0 + 5), "index 5 is out of range"),
    (lambda x: F.one_hot(x[:, 0] * 0 + 0.5, 4), "label 0.5 .*whole numbers"),
    (lambda x: x & x, "compare first"),
    (lambda x: x + np.random.randn(*x.shape), "normal_like"),
    (lambda x: x + generator.normal(size=4), "normal_like"),
    (lambda x: x + np.random.default_rng().normal(size=4), "normal_like"),
    (lambda x: x * (random.random() < 2), "normal_like"),
    (lambda x: nn.Dense(4)(x), "make it in __init__"),
]
USES = {
    "fit": lambda model: model.fit(X, y, loss="mse"),
    "predict": lambda model: model.predict(X),
    "evaluate": lambda model: model.evaluate(X, y, loss="mse"),
    "forward": lambda model: model.forward(X, training=True),
}
ERRORS = TypeError, ValueError, IndexError, AttributeError


def assert_raises_at(mistake, words, action):
    with pytest.raises(ERRORS, match=words) as raised:
        action()
    place = f'"{__file__}", line {mistake.__code__.co_firstlineno}'
    assert place in "".join(traceback.format_exception(raised.value, chain=False))


def scaled(self, x):
    return self.inner(x * self.w)


def fine(x):
    return x


@pytest.mark.parametrize(("mistake", "words"), MISTAKES)
def test_in_a_new_model(mistake, words):
    untroubled = model_of(scaled, inner=fine)
    USES["fit"](untroubled)
    for use in USES.values():
        model = model_of(scaled, inner=mistake)
        assert_raises_at(mistake, words, lambda model=model, use=use: use(model))
        model.layers[0].inner = fine
        USES["fit"](model)
        assert_array_equal(state(model), state(untroubled))


@pytest.mark.parametrize(("mistake", "words"), MISTAKES)
def test_in_a_trained_model_or_its_loss(mistake, words):
    model, untroubled = model_of(scaled, inner=fine), model_of(scaled, inner=fine)
    for use in USES.values():
        use(model), use(untroubled)
    model.layers[0].inner = mistake
    for use in USES.values():
        assert_raises_at(mistake, words, lambda use=use: use(model))
    model.layers[0].inner = fine
    loss = nn.RowLoss(lambda out, y: mistake(out).sum(1))
    assert_raises_at(mistake, words, lambda: model.fit(X, y, loss=loss))
    if words != "normal_like":  # evaluate calls the loss each time, so its draws are fresh
        assert_raises_at(mistake, words, lambda: model.evaluate(X, y, loss=loss))
    USES["fit"](model), USES["fit"](untroubled)
    assert_array_equal(state(model), state(untroubled))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda self, x: None, "Formula.forward must be a tensor, not None"),
        (lambda self, x: (x, x), "name several outputs in a dict"),
        (lambda self, x: x.mean(0), "a row for each of the 12 samples"),
        (lambda self, x: self.w.__imul__(2) * x, r"w = w \* 2"),
        (lambda self, x: setattr(self, "w", x.sum()), "only the optimizer"),
        (lambda self, x: setattr(self, "last", x), "add_state"),
        (lambda self, x: self.rng.normal(), "normal_like"),
        (lambda self, x: setattr(self, "count", self.count + 1) or x * self.count, "add_state"),
        (lambda self, x: setattr(self, "count", self.count + 1) or x * (self.count < 99), "count"),
    ],
)
def test_mistakes_of_the_module_as_a_whole(function, words):
    with pytest.raises(ERRORS, match=words):
        model_of(function, count=0).fit(X, y, loss="mse")


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda out, y: ((out - y) ** 2).mean(), "Leave out the gradient and the mean"),
        (lambda out, y: (out - y) ** 2, r"\.sum\(axis=1\)"),
        (lambda out, y: (((out - y) ** 2).mean(), out - y), "Leave out the gradient"),
    ],
)
def test_a_row_loss_of_the_wrong_shape(function, words):
    with pytest.raises(ValueError, match=words):
        model_of(scaled, inner=fine).fit(X, y, loss=nn.RowLoss(function))


def test_a_penalty_on_weights_that_were_taken_beforehand():
    model = nn.Sequential([dense := nn.Dense(4)], seed=0).build(4)
    W, before = dense.W, state(model)
    with pytest.raises(TypeError, match=r"as in layer\.W"):
        model.fit(X, y, loss=nn.RowLoss(lambda out, y: out.sum(1) + (W**2).sum()))
    assert_array_equal(state(model), before)
    expected = 0.8 * W
    model.fit(
        X,
        loss=nn.RowLoss(lambda out, y: 0 * out.sum(1) + (dense.W**2).sum()),
        optimizer=nn.SGD(0.1),
    )
    assert_allclose(W, expected, 1e-6)


def test_a_mask_that_is_kept_as_state_is_not_taken_for_indices():
    model = model_of(lambda self, x: x[:, self.mask])
    model.layers[0].add_state("mask", [True, False, True, True])
    with pytest.raises(TypeError, match=r"np.where\(mask"):
        model.predict(X)


def test_a_tensor_that_outlives_forward():
    kept = []
    model_of(lambda self, x: kept.append(x) or x).predict(X)
    with pytest.raises(TypeError, match="left over from an earlier recording"):
        kept[0] + 1
    with pytest.raises(TypeError, match="left over from an earlier recording"):
        model_of(lambda self, x: x + kept[0]).predict(X)


@pytest.mark.parametrize("last", [lambda x: x[:, :1], lambda x: x[:, 0].reshape(-1, 1)])
def test_a_column_of_outputs_meets_a_vector_of_targets_row_by_row(last):
    model, loss = model_of(scaled, inner=last), nn.RowLoss(lambda out, y: ((out - y) ** 2).sum(-1))
    assert_allclose(model.fit(X, y[:, 0], loss=loss)["loss"], np.mean((X - y)[:, 0] ** 2))
