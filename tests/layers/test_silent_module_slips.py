"""Ways to write a module or a loss that would otherwise give a wrong number without a word."""

import numpy as np
import pandas as pd
import pytest
from module_helpers import Recommender, ratings, table
from scipy.special import logsumexp

import fastnn as nn
from fastnn import functional as F

X, y = table()


class KeepsAView(nn.Module):
    def __init__(self, keep):
        self.W = self.add_parameter("W", np.ones((1, 4)))
        self.kept = [keep(self.W)]

    def forward(self, x):
        return x @ self.W.T + x @ self.kept[0]


def test_a_parameter_that_was_read_early_is_refused_but_a_copy_is_a_constant():
    with pytest.raises(TypeError, match="taken from KeepsAView.W earlier"):
        nn.Sequential([KeepsAView(lambda W: W.T)]).fit(X, y, loss="mse")
    model = nn.Sequential([KeepsAView(lambda W: W.T.copy())], dtype="float64")
    model.fit(X, y, loss="mse")
    np.testing.assert_allclose(model.predict(X), X @ (model.layers[0].W.T + 1))


def test_weights_that_a_loss_took_beforehand_are_refused():
    model = nn.Sequential([nn.Dense(1)]).build(4)
    W = model.layers[0].W
    with pytest.raises(TypeError, match="taken from Dense.W earlier"):
        model.fit(X, loss=nn.RowLoss(lambda out, y: (out * W).sum(axis=1)))


def test_a_plain_array_is_no_parameter():
    class Undeclared(nn.Module):
        W = np.ones((4, 1))

        def forward(self, x):
            return x @ self.W

    with pytest.warns(UserWarning, match="no parameters.*add_parameter") as caught:
        nn.Sequential([Undeclared()]).fit(X, y, loss="mse")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", ["steps", "history", "learning_rate"])
def test_a_loss_cannot_follow_the_models_progress(name):
    model = nn.Sequential([nn.Dense(1)])
    with pytest.raises(TypeError, match=f"would not see model.{name} change"):
        model.fit(X, loss=nn.RowLoss(lambda out, y: out * bool(getattr(model, name))))


def test_a_loss_that_compares_rows_is_measured_in_the_batches_of_training():
    model = nn.Sequential([nn.Dense(2)], seed=0, dtype="float64")
    loss, weights = nn.RowLoss(lambda z, y: F.logsumexp(z @ z.T, axis=1) * y), np.arange(60.0)
    history = model.fit(X, y, loss=loss, batch_size=25, validation_data=(X, y, weights))

    def expected(starts):
        each = [logsumexp(z @ z.T, axis=1) for z in np.split(model.predict(X), starts)]
        return pytest.approx(np.average(np.concatenate(each) * y, weights=weights))

    assert history["val_loss"][0] == expected([25, 50])
    assert model.evaluate(X, y, sample_weight=weights, batch_size=5)["loss"] == expected(12)
    assert model.evaluate(X, y, sample_weight=weights)["loss"] == expected([])


def test_a_loss_that_compares_rows_does_not_see_the_chunks_of_predict():
    many = np.linspace(0, 1, 40_000)[:, None]
    model = nn.Sequential([nn.Dense(1)], seed=0, dtype="float64")
    spread = nn.RowLoss(lambda out, y: (out - out.mean()) ** 2)
    assert model.evaluate(many, loss=spread)["loss"] == pytest.approx(model.predict(many).var())


def test_picking_each_rows_label_is_no_comparison():
    sizes, labels = [], np.arange(60) % 3

    def picked(out, y):
        sizes.append(len(y))
        return -F.log_softmax(out)[np.arange(len(y)), y]

    model = nn.Sequential([nn.Dense(3)], seed=0)
    found = model.evaluate(X, labels, loss=nn.RowLoss(picked), batch_size=2)["loss"]
    assert found == pytest.approx(model.evaluate(X, labels, loss="cross_entropy")["loss"])
    assert sizes[-1] == 60


def test_y_may_be_a_column_where_the_output_is_a_vector():
    (X, y), loss = ratings(), nn.RowLoss(lambda out, y: (out - y) ** 2)
    options = dict(loss=loss, metrics={"gap": lambda y, out: abs(y - out).mean()})
    vector, column = (
        dict(nn.Sequential([Recommender()], seed=0).fit(X, given, **options))
        for given in (y, pd.DataFrame({"rating": y}))
    )
    assert vector == column


def test_a_series_is_a_constant_on_either_side():
    class FromMean(nn.Module):
        def forward(self, x):
            return pd.DataFrame(X).mean() - x

    model = nn.Sequential([FromMean()], dtype="float64")
    np.testing.assert_allclose(model.predict(X), X.mean(axis=0) - X)


class Reads(nn.Module):
    def __init__(self, read):
        self.read = read

    scale = property(lambda self: self.misspelt)

    def forward(self, x):
        return self.read(self, x)


@pytest.mark.parametrize(
    "read, message",
    [
        (lambda self, x: self.training, r"write forward\(self, x, training\)"),
        (lambda self, x: nn.losses.MSE()(x, x), "Write out each row's loss"),
        (lambda self, x: self.scale, "no attribute 'misspelt'"),
        (lambda self, x: nn.Sequential([nn.Dense(1)]).predict(x), "each of the model's layers"),
    ],
)
def test_habits_from_elsewhere_are_told_the_cure(read, message):
    with pytest.raises((AttributeError, TypeError), match=message):
        nn.Sequential([Reads(read)]).predict(X)
