"""Every study, on modules and on dicts of arrays."""

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from module_helpers import (
    Autoencoder,
    Gate,
    Recommender,
    own_error,
    ratings,
    rows_of,
    table,
    tied_layers,
)

import fastnn as nn
from fastnn import analysis

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")

pytestmark = pytest.mark.filterwarnings("ignore::fastnn.analysis.EdgeWarning")
OPTIONS = dict(max_iter=3, learning_rate_init=0.05, random_state=0)
X, y = ratings()
BY_NAME = nn.MLPRegressor(layers=[Recommender()], **OPTIONS)
UNSUPERVISED = nn.MLPRegressor(layers=[Autoencoder()], loss=nn.RowLoss(own_error), **OPTIONS)


class ByPosition(Recommender):
    def forward(self, x):
        return super().forward({"user": x[:, 0], "item": x[:, 1], "side": x[:, 2:]})


def scores_of(search):
    return [trial["validation"] for trial in search.trials]


RATES = {"rate": [0.01, 0.03, 0.1]}
STUDIES = {
    "folds": lambda m, X: analysis.cross_validate(m, X, y, cv=2).validation_scores,
    "groups": lambda m, X: analysis.cross_validate(m, X, y, cv=2, groups=np.arange(60) % 7).mean,
    "sizes": lambda m, X: analysis.learning_curve(m, X, y, sizes=[9, 20], cv=2).train_scores,
    "values": lambda m, X: (
        analysis.validation_curve(m, X, y, parameter="alpha", values=[0, 9], cv=2).train_scores
    ),
    "grid": lambda m, X: analysis.tune(m, X, y, RATES, X_val=X, y_val=y).best_estimator.predict(X),
    "halving": lambda m, X: scores_of(
        analysis.tune(m, X, y, {"epochs": [1, 2, 3]}, method="halving")
    ),
    "bootstrap": lambda m, X: analysis.bias_variance(m, X, y, X_train=X, y_train=y, rounds=3).bias,
}


@pytest.mark.parametrize("study", STUDIES)
def test_a_dict_gives_the_numbers_of_its_arrays_side_by_side(study):
    joined = nn.MLPRegressor(layers=[ByPosition()], **OPTIONS)
    expected = STUDIES[study](joined, np.column_stack(list(X.values())))
    assert np.isfinite(expected).all()
    mixed = {
        "side": scipy.sparse.coo_array(X["side"]),
        "item": pl.Series(X["item"]),
        "user": pd.Series(X["user"], index=range(60, 0, -1)),
    }
    listed = {
        "user": X["user"].tolist(),
        "item": pa.array(X["item"]),
        "side": pd.DataFrame(X["side"]),
    }
    for given in (X, mixed, listed):
        np.testing.assert_array_equal(STUDIES[study](BY_NAME, given), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_give_the_same_numbers(backend):
    class Local(Recommender):  # as in a notebook, it has to travel by value
        def forward(self, x):
            return 2 * super().forward(x)

    loss = nn.RowLoss(lambda out, y: abs(out - y))
    mlp = nn.MLPRegressor(layers=[Local()], loss=loss, max_iter=3)

    def numbers(n_jobs):
        spread = analysis.bias_variance(mlp, X, y, X_train=X, y_train=y, rounds=4, n_jobs=n_jobs)
        return [*spread.variance, *scores_of(analysis.tune(mlp, X, y, RATES, n_jobs=n_jobs))]

    with joblib.parallel_config(backend=backend):
        in_parallel = numbers(2)
    assert in_parallel == numbers(None)


def test_each_round_draws_the_weights_of_a_module_afresh():
    class Alone(Gate):
        def forward(self, x):
            return super().forward(x).sum(axis=1)

    def variance(random_state):
        mlp = nn.MLPRegressor(layers=[Alone()], max_iter=1, random_state=random_state)
        return analysis.bias_variance(mlp, *table(), sample=lambda rng: table(), rounds=4).variance

    assert variance(None).min() > 1e-4
    assert variance(0).max() < 1e-20


def test_layers_stay_shared_in_every_fit():
    def is_tied(mlp, X, y):
        return float(mlp.model_.layers[0].layer is mlp.model_.layers[1].layer)

    mlp = nn.MLPRegressor(layers=tied_layers(), **OPTIONS)
    assert analysis.cross_validate(mlp, *table(), cv=2, scoring=is_tied).mean == 1
    search = analysis.tune(mlp, *table(), {"layers": [tied_layers()]}, scoring=is_tied)
    assert search.best_score == is_tied(search.best_estimator, None, None) == 1


def test_split_deals_all_parts_alike(tmp_path):
    np.savez(tmp_path / "X.npz", **X)
    rows = analysis.split(np.arange(60), y)
    with np.load(tmp_path / "X.npz") as stored:
        for targets in (None, {"y": y}):
            parts = analysis.split(stored, targets)
            np.testing.assert_equal(parts.X_val, rows_of(X, rows.X_val))
            np.testing.assert_equal(parts.y_val, targets and {"y": rows.y_val})
    assert repr(parts) == repr(rows)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_without_y_the_loss_is_the_score():
    X = table()[0]
    fitted = nn.MLPRegressor(**UNSUPERVISED.get_params(deep=False)).fit(X[:40])
    expected, cv = -fitted.predict(X[40:])["error"].mean(), [(np.arange(40), np.arange(40, 60))]
    search = analysis.tune(UNSUPERVISED, X[:40], None, {"rate": [0.05]}, X_val=X[40:])
    curve = analysis.validation_curve(UNSUPERVISED, X, parameter="rate", values=[0.05], cv=cv)
    found = (
        search.best_score,
        curve.validation_scores[0, 0],
        analysis.cross_validate(UNSUPERVISED, X, cv=cv).mean,
    )
    assert found == pytest.approx([expected] * 3)
    assert (analysis.learning_curve(UNSUPERVISED, X, sizes=[10, 20], cv=2).train_scores < 0).all()
    assert (
        analysis.tune(UNSUPERVISED, X, None, {"epochs": [1, 2, 3]}, method="halving").best_score < 0
    )


@pytest.mark.parametrize(
    "study, message",
    [
        (lambda: analysis.split(X, y[1:]), r"X\['user'\] has 60.*y has 59"),
        (lambda: analysis.split(X | {"name": "films"}, y), r"X\['name'\] must hold a row"),
        (lambda: analysis.split(X, stratify=True), "to stratify, y must be one array"),
        (lambda: analysis.tune(BY_NAME, X, y, RATES, X_val={"user": y}, y_val=y), "X_val lacks"),
        (lambda: analysis.cross_validate(nn.MLPClassifier(), X), "needs one array of labels"),
        (lambda: analysis.cross_validate(UNSUPERVISED, table()[0], scoring="r2"), "one array as y"),
        (lambda: analysis.bias_variance(BY_NAME, X, y, X_train=X, y_train={"y": y}), "one output"),
        (
            lambda: analysis.bias_variance(UNSUPERVISED, *table(), sample=lambda _: table()),
            "one output",
        ),
    ],
)
def test_what_cannot_work_is_named(study, message):
    with pytest.raises(ValueError, match=message):
        study()


def test_a_named_score_needs_one_output():
    warning = pytest.warns(UserWarning, match="needs one output.*give scoring a function")
    with warning, pytest.raises(ValueError, match="every fit failed"):
        analysis.cross_validate(UNSUPERVISED, *table(), cv=2)
