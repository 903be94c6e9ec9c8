"""The MLP estimators with modules among their layers."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from module_helpers import (
    Autoencoder,
    Centre,
    Gate,
    Recommender,
    own_error,
    ratings,
    rows_of,
    table,
    tied_layers,
)
from sklearn.base import clone

import fastnn as nn
from fastnn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def regressor(layers, **options):
    defaults = dict(random_state=0, max_iter=4, learning_rate_init=0.02, batch_size=16)
    return nn.MLPRegressor(layers=layers, **defaults | options)


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs", "rmsprop", "adagrad"])
def test_every_solver_learns_from_a_dict(solver):
    X, y = ratings()
    mlp = regressor([Recommender()], solver=solver, max_iter=150, learning_rate_init=0.05)
    assert mlp.fit(X, y).score(X, y) > 0.9
    assert len(mlp.model_.layers) == 1  # its one number is the output
    for twin in (pickle.loads(pickle.dumps(mlp)), copy.deepcopy(mlp), clone(mlp).fit(X, y)):
        np.testing.assert_array_equal(twin.predict(X), mlp.predict(X))


def test_a_classifier_takes_one_number_as_its_logit():
    X, y = ratings()
    labels = np.where(y > 0, "like", "dislike")
    options = dict(max_iter=60, learning_rate_init=0.05, class_weight="balanced", random_state=0)
    mlp = nn.MLPClassifier(layers=[Recommender()], **options).fit(X, labels)
    assert mlp.score(X, labels) > 0.9
    np.testing.assert_allclose(mlp.predict_proba(X)[:, 1], F.sigmoid(mlp.model_.predict(X)))


def test_a_module_of_another_width_gets_an_output_layer():
    mlp = regressor([Gate()]).fit(*table())
    assert [coefs.shape for coefs in mlp.coefs_] == [(4, 1)]  # its unused Dense has no weights


@pytest.mark.parametrize("layers, data", [([Recommender()], ratings()), ([Centre()], table())])
def test_partial_fit_and_warm_starts_continue_exactly(layers, data):
    in_steps = regressor(layers)
    for _ in range(4):
        in_steps = pickle.loads(pickle.dumps(in_steps.partial_fit(*data)))
    expected = regressor(layers).fit(*data).predict(data[0])
    np.testing.assert_array_equal(in_steps.predict(data[0]), expected)

    twice = regressor(layers, early_stopping=True, warm_start=True, max_iter=2)
    once = regressor(layers, early_stopping=True).fit(*data)
    np.testing.assert_array_equal(
        twice.fit(*data).fit(*data).predict(data[0]), once.predict(data[0])
    )


def test_a_changed_setting_of_a_module_is_not_ignored():
    mlp = regressor([Gate()]).partial_fit(*table())
    mlp.layers[0].sharpness = 2.0
    with pytest.raises(ValueError, match="other layers than those fitted"):
        mlp.partial_fit(*table())


def test_clones_keep_layers_shared_and_draw_their_own_weights():
    mlp = regressor([*tied_layers(), Gate()])
    fitted = [clone(mlp).set_params(random_state=s).fit(*table()).model_ for s in (1, 2)]
    assert all(model.layers[0].layer is model.layers[1].layer for model in fitted)
    for model in fitted:
        model.reset()
    assert not np.any(fitted[0].layers[2].W == fitted[1].layers[2].W)


def test_a_loss_that_reads_the_layer_which_was_copied_is_refused():
    class Noise(nn.Module):
        def __init__(self):
            self.add_parameter("spread", 1.0)

        def forward(self, x):
            return x.sum(axis=1)

    noise = Noise()
    loss = nn.RowLoss(lambda out, y: (out - y) ** 2 / noise.spread + np.log(noise.spread))
    with pytest.raises(ValueError, match="not in this model, so it would never learn"):
        regressor([noise], loss=loss).fit(*table())


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_without_y_the_score_is_the_negated_loss(solver):
    X, weights = table()[0], np.arange(60.0)
    mlp = regressor([Autoencoder()], loss=nn.RowLoss(own_error), solver=solver).fit(X)
    errors = mlp.predict(X)["error"]
    assert mlp.score(X, sample_weight=weights) == pytest.approx(
        -np.average(errors, weights=weights)
    )


def test_y_may_be_a_dict_with_validation_rows():
    X, y = ratings()
    y = {"rating": y, "trust": np.linspace(0, 1, 60)}
    loss = nn.RowLoss(lambda out, y: y["trust"] * (out - y["rating"]) ** 2)
    mlp = regressor([Recommender()], loss=loss, early_stopping=True)
    X_val, y_val = rows_of(X, slice(20)), rows_of(y, slice(20))
    mlp.fit(X, y, X_val=X_val, y_val=pd.DataFrame(y_val).iloc[:, ::-1])
    assert mlp.best_validation_score_ == pytest.approx(mlp.score(X_val, y_val))


def test_the_parts_of_a_dict_may_be_of_any_kind():
    X, y = ratings()
    expected = regressor([Recommender()], early_stopping=True).fit(X, y).predict(X)
    frame = pd.DataFrame(X["side"], columns=["a", "b"])
    for side in (scipy.sparse.coo_array(X["side"]), X["side"].tolist(), frame):
        given = {"side": side, "item": list(X["item"]), "user": pd.Series(X["user"], range(5, 65))}
        mlp = regressor([Recommender()], early_stopping=True).fit(given, y)
        np.testing.assert_array_equal(mlp.predict(given), expected)
    np.testing.assert_array_equal(mlp.predict(X | {"side": frame[["b", "a"]], "more": 1}), expected)


class FromTheMean(nn.Module):
    def forward(self, x):
        return x - x.mean(axis=0)


def test_lbfgs_gives_all_rows_to_a_module_that_mixes_them():
    X = np.sort(np.random.default_rng(0).normal(size=(3000, 200)), axis=0)  # several chunks
    y = X[:, 0] - X[:, 0].mean()
    mlp = regressor([FromTheMean()], solver="lbfgs", alpha=0, max_iter=3).fit(X, y)
    assert mlp.loss_ == pytest.approx(np.mean((mlp.predict(X) - y) ** 2) / 2)


class Noisy(nn.Module):
    def forward(self, x):
        return x + F.normal_like(x)


@pytest.mark.parametrize(
    "mlp, data, message",
    [
        (regressor([Noisy()], solver="lbfgs"), table(), "draws noise or updates its state"),
        (regressor([Centre()], solver="lbfgs"), table(), "draws noise or updates its state"),
        (regressor(None), ratings(), "needs layers"),
        (regressor([nn.Dense(3)]), ratings(), "only a Module takes a dict"),
        (regressor([Autoencoder()]), table(), "give a dict of.*RowLoss"),
        (regressor([Gate()]), (table()[0], {"y": table()[1]}), "y is a dict.*RowLoss"),
        (regressor([Recommender()]), (ratings()[0], ratings(50)[1]), "inconsistent numbers"),
    ],
)
def test_what_cannot_work_is_named(mlp, data, message):
    with pytest.raises(ValueError, match=message):
        mlp.fit(*data)
    assert not hasattr(mlp, "model_")


def test_a_callback_changes_the_copy_or_is_told_to():
    class Flatten(nn.Callback):
        def on_epoch_end(self, model, history):
            (original or model.layers[0]).sharpness = 0.0

    original = None
    assert np.ptp(regressor([Gate()], callbacks=[Flatten()]).fit(*table()).predict(table()[0])) == 0
    original = Gate()
    with pytest.raises(ValueError, match="the MLP trains a copy"):
        regressor([original], callbacks=[Flatten()]).fit(*table())


def test_a_module_may_work_for_one_size_of_batch_only():
    class OnAGraph(Gate):
        def forward(self, x):
            return np.tri(60) @ super().forward(x)

    X, y = table()
    mlp = regressor([OnAGraph()], solver="lbfgs", alpha=0).fit(X, y)
    assert mlp.loss_ == pytest.approx(np.mean((mlp.predict(X) - y) ** 2) / 2)
