"""What one fit of an MLP estimator leaves for the next, and what survives a fit cut short."""

import numpy as np
import pytest
from sklearn.base import clone

import fastnn as nn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(90, 4))
y = np.sin(X[:, 0]) + X[:, 1]


def regressor(**settings):
    defaults = dict(hidden_layer_sizes=(8,), learning_rate_init=0.02, random_state=0)
    return nn.MLPRegressor(**defaults | dict(solver="sgd", warm_start=True) | settings)


def rate(mlp):
    return 2 * mlp.model_.learning_rate  # scikit-learn's loss is half of fastnn's


class At(nn.Callback):
    def __init__(self, epoch, action):
        self.epoch, self.action = epoch, action

    def on_epoch_end(self, model, history):
        if history.epochs == self.epoch:
            self.action(model)


def test_a_rate_that_was_cut_to_nothing_starts_again_without_a_jolt():
    mlp = regressor(learning_rate="adaptive", tol=0.01, max_iter=999).fit(X, y)
    loss = mlp.loss_
    assert rate(mlp) <= 1e-6
    mlp.set_params(max_iter=5).fit(X, y)
    assert rate(mlp) == 0.02 and max(mlp.loss_curve_[-5:]) < 1.001 * loss and mlp.loss_ < loss


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (dict(learning_rate="invscaling"), dict(learning_rate="constant")),
        (
            dict(callbacks=[nn.ReduceLROnPlateau(monitor="loss", patience=1, min_delta=9)]),
            dict(callbacks=None),
        ),
    ],
)
def test_cuts_of_the_rate_last_as_long_as_their_rule(first, then):
    mlp = regressor(max_iter=3, **first).fit(X, y)
    cut = rate(mlp)
    assert rate(mlp.fit(X, y)) < cut < 0.002
    assert rate(mlp.set_params(**then).fit(X, y)) == 0.02


@pytest.mark.parametrize(("target", "alpha"), [(5 - 3 * y, 1e-4), (y, 30)])
def test_another_task_is_not_measured_against_the_last_ones_loss(target, alpha):
    mlp = regressor(solver="adam", max_iter=100).fit(X, y)
    mlp.set_params(max_iter=20, learning_rate_init=0.002, alpha=alpha).fit(X, target)
    assert np.all(np.diff(mlp.loss_curve_[-20:]) < -mlp.tol) and mlp.n_iter_ == 20


def test_the_list_that_made_a_trained_model_is_refused_but_its_layers_transfer():
    layers = [nn.Dense(8), nn.Tanh(), nn.Dense(1)]
    model = nn.Sequential(layers, seed=0)
    model.fit(X, y, loss="mse")
    with pytest.raises(ValueError, match="already been trained"):
        regressor(layers=layers).fit(X, y)
    mlp = regressor(layers=model.layers, learning_rate_init=1e-300, max_iter=1).fit(X, y)
    np.testing.assert_allclose(mlp.predict(X), model.predict(X)[:, 0], atol=1e-5)


def blow_up(model):
    model.layers[0].W *= 1e30


def interrupt(model):
    model.layers[0].W *= 9
    raise KeyboardInterrupt


WAYS_TO_STOP = [dict(early_stopping=True), dict(callbacks=[nn.EarlyStopping(monitor="val_r2")])]


@pytest.mark.parametrize("way", WAYS_TO_STOP)
def test_divergence_leaves_the_best_epoch_and_a_warm_start_goes_on_from_there(way):
    callbacks = [*way.get("callbacks", ()), At(6, blow_up)]
    mlp = regressor(activation="identity", **way | dict(callbacks=callbacks))
    with pytest.raises(nn.DivergenceError, match="keeps its best weights"):
        mlp.fit(X, y, X_val=X, y_val=y)
    best = max(mlp.history_["val_r2"])
    assert best > 0.3
    assert mlp.score(X, y) == pytest.approx(best)
    assert (
        mlp.set_params(callbacks=None, max_iter=30).fit(X, y, X_val=X, y_val=y).score(X, y) > best
    )


@pytest.mark.parametrize("way", WAYS_TO_STOP)
def test_ctrl_c_leaves_the_best_epoch(way):
    mlp = regressor(**way | dict(callbacks=[*way.get("callbacks", ()), At(6, interrupt)]))
    with pytest.warns(UserWarning, match="interrupted"):
        mlp.fit(X, y, X_val=X, y_val=y)
    assert mlp.score(X, y) == pytest.approx(max(mlp.history_["val_r2"]))


def test_ctrl_c_in_lbfgs_keeps_the_previous_model():
    def interrupted(out, y):
        raise KeyboardInterrupt

    mlp = regressor(solver="lbfgs", warm_start=False).fit(X, y)
    before = mlp.predict(X)
    with pytest.raises(KeyboardInterrupt):
        mlp.set_params(loss=interrupted).fit(X, y)
    np.testing.assert_array_equal(mlp.predict(X), before)


def test_used_callbacks_carry_nothing_into_a_new_fit_or_a_clone():
    callbacks = [nn.ReduceLROnPlateau(patience=1, min_delta=0.1), nn.EarlyStopping(patience=3)]
    mlp = regressor(warm_start=False, callbacks=callbacks, max_iter=30)
    expected = clone(mlp).fit(X, 3 * y, X_val=X, y_val=y).predict(X)
    mlp.fit(X, y, X_val=X, y_val=y)
    for again in (clone(mlp), mlp):
        np.testing.assert_array_equal(again.fit(X, 3 * y, X_val=X, y_val=y).predict(X), expected)
