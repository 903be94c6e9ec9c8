"""TabularClassifier and TabularRegressor from end to end, and the ensemble's decisions."""

import os
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn.estimators._tabular_blend import HeldOut
from fastnn.estimators._tabular_losses import Objective
from fastnn.estimators.tabular import TabularClassifier, TabularRegressor

QUICK = {"n_estimators": 1, "max_epochs": 10, "random_state": 0}


def messy(rows, seed):
    """Return a table with every kind of column, and a target that needs five of them."""
    rng = np.random.default_rng(seed)
    size, shop = rng.normal(size=rows), rng.integers(60, size=rows)
    day = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(700, size=rows), unit="D")
    member, gap = rng.random((2, rows)) < 0.3
    X = pd.DataFrame(
        {
            "order_id": np.arange(rows) + seed * rows,
            "token": [f"t{seed}-{i}" for i in range(rows)],
            "version": 2,
            "amount": np.where(rng.random(rows) < 0.005, 1e12, np.exp(2 * size)),
            "shop": [f"shop {i}" for i in shop],
            "day": day,
            "member": pd.array(member, dtype="boolean"),
            "visits": pd.Series(rng.integers(9, size=rows), dtype="Int64").mask(gap),
        }
    )
    return X, size + np.sin(shop * 7.0) + 2.0 * (day.day_of_week > 4) + 2.0 * member + 2.0 * gap


@pytest.fixture(scope="module")
def regressor():
    X, y = messy(1500, 0)
    return TabularRegressor(n_estimators=2, random_state=0).fit(X, 1e9 + 1e6 * y)


@pytest.fixture
def line():
    X = np.random.default_rng(0).normal(size=(200, 2))
    return pd.DataFrame(X, columns=["a", "b"]), X[:, 0]


def test_learns_from_every_kind_of_column(regressor):
    X, y = messy(500, 1)
    assert regressor.score(X, 1e9 + 1e6 * y) > 0.92  # each of the five explains over 0.12
    assert list(regressor.column_kinds_.values()) == [
        *("identifier", "identifier", "constant"),
        *("number", "category", "date", "number", "number"),
    ]


def test_same_predictions_after_a_trip_through_csv(regressor, tmp_path):
    X, _ = messy(50, 1)
    X[X.columns[::-1]].to_csv(path := tmp_path / "rows.csv")
    expected = regressor.predict(X) - 1e9
    for table in pd.read_csv(path), pd.read_csv(path, dtype=str):
        assert_allclose(regressor.predict(table) - 1e9, expected, atol=10)
    polars = pytest.importorskip("polars")
    assert_allclose(regressor.predict(polars.read_csv(path)) - 1e9, expected, atol=10)


def test_unseen_and_extreme_values_give_sane_predictions(regressor):
    X, _ = messy(10, 1)
    odd = X.assign(shop="new", amount=np.inf, day=None, member=None, visits=-1e300)
    assert np.all(np.abs(regressor.predict(odd) - 1e9) < 15e6)


def test_long_tables_are_predicted_in_pieces(regressor):
    X, _ = messy(8200, 1)
    assert_allclose(regressor.predict(X)[-20:], regressor.predict(X[-20:]), rtol=0, atol=10)


def test_pickle_and_joblib(regressor, tmp_path):
    X, _ = messy(20, 1)
    joblib.dump(regressor, path := tmp_path / "model.joblib")
    for twin in pickle.loads(pickle.dumps(regressor)), joblib.load(path, mmap_mode="r"):
        assert_array_equal(twin.predict(X), regressor.predict(X))


def test_validation_picks_bins_for_a_jagged_target():
    x = np.random.default_rng(0).random((3000, 1))
    model = TabularRegressor(n_estimators=1, random_state=0).fit(x, np.floor(x[:, 0] * 10) % 2)
    assert model.encoding_weights_ == {"binned": 1.0}


def test_the_best_epoch_on_the_given_validation_rows_is_kept():
    X = np.random.default_rng(0).normal(size=(600, 1))
    y = np.cos(2 * X[:, 0])  # nothing for the linear path
    y -= y.mean()
    model = TabularRegressor(numeric_encoding="smooth", **QUICK).fit(X, y, X_val=X, y_val=0.3 * y)
    curve = model.histories_[0]["val_loss"]
    assert min(curve) < curve[-1] / 2
    assert_allclose(np.mean((model.predict(X) - 0.3 * y) ** 2) / y.var(), min(curve), rtol=1e-4)


def test_weights_move_the_prediction_to_the_weighted_mean():
    X, y = np.ones((400, 1)), np.arange(400) % 4 == 0
    model = TabularClassifier(n_estimators=2, random_state=0)
    assert_allclose(model.fit(X, y).predict_proba(X[:1])[0, 1], 0.25, atol=0.03)
    assert_allclose(model.fit(X, y, 1 + 8 * y).predict_proba(X[:1])[0, 1], 0.75, atol=0.03)
    model.set_params(class_weight="balanced")
    assert_allclose(model.fit(X, y).predict_proba(X[:1])[0, 1], 0.5, atol=0.03)


def test_rows_of_weight_zero_have_no_effect(line):
    X, y = line
    weights = np.arange(200) < 150
    with_junk = TabularRegressor(**QUICK).fit(X, np.where(weights, y, 1e6), weights)
    without = TabularRegressor(**QUICK).fit(X[weights], y[weights])
    assert_allclose(with_junk.predict(X), without.predict(X), atol=1e-4)


@pytest.mark.parametrize("dtype", ["string", "category", object, "Int64", "boolean"])
def test_labels_of_any_dtype(line, dtype):
    X, y = line
    labels = pd.Series(y > 0).astype(dtype)
    expected = TabularClassifier(**QUICK).fit(X, (y > 0).astype(int))
    model = TabularClassifier(**QUICK).fit(X, labels)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert np.mean(model.predict(X) == labels) > 0.9
    with pytest.raises(ValueError, match="missing values, first in row 3"):
        model.fit(X, labels.mask(labels.index == 3))


def test_several_outputs_each_on_its_own_scale(line):
    X, y = line
    Y = np.column_stack([1e-6 * y, 1e6 * X["b"], np.full(200, 7.0)])
    predicted = TabularRegressor(n_estimators=1, random_state=0).fit(X, Y).predict(X)
    assert np.all(np.std(predicted - Y, axis=0)[:2] < 0.2 * Y.std(axis=0)[:2])
    assert_allclose(predicted[:, 2], 7)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"n_estimators": 0}, {}, "n_estimators"),
        ({"max_epochs": 0}, {}, "max_epochs"),
        ({"numeric_encoding": "bins"}, {}, "numeric_encoding must be one of"),
        ({"class_weight": {0: -1, 1: 2}}, {}, "class_weight"),
        ({}, {"y": [0, 1]}, "200 rows"),
        ({}, {"y": [1] * 200}, "one class"),
        ({}, {"y": [1, "a"] * 100}, "mixes text"),
        ({}, {"y": ["a", np.nan] * 100}, "missing values, first in row 1"),
        ({}, {"sample_weight": [-1] * 200}, "negative"),
        ({"class_weight": {"a": 2}}, {}, r"keys \['a'\], but not the classes \[False, True\]"),
        ({"class_weight": "even"}, {}, "class_weight must be"),
        ({}, {"groups": [1, 2]}, "groups has shape"),
        ({}, {"groups": "a"}, r"pass table\['a'\]"),
        ({}, {"groups": ["a", None] * 100}, "groups contains .* first in row 1"),
        ({}, {"groups": [7] * 200}, "Give more groups"),
        ({}, {"sample_weight_val": [1]}, "give X_val"),
        ({}, {"X_val": [[1, 2]]}, "both X_val and y_val"),
        ({}, {"X_val": pd.DataFrame({"a": [1], "b": [2]}), "y_val": [5]}, r"lacks: \[5\]"),
    ],
)
def test_bad_input_is_named_and_fits_nothing(line, parameters, arguments, message):
    X, y = line
    model = TabularClassifier(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, **{"y": y > 0, **arguments})
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_failed_fit_keeps_the_previous_model(line):
    X, y = line
    model = TabularRegressor(**QUICK).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="3 sample"):
        model.fit(pd.DataFrame({"other": [1, 2, 3]}), [4, 5, 6])
    assert_array_equal(model.predict(X), before)


def test_in_scikit_learn_tools(line):
    X, y = line
    model = TabularClassifier(categorical_features=["c"], numeric_encoding="smooth", **QUICK)
    X = X.assign(c=np.arange(200) % 3)
    grid = {"tabularclassifier__max_epochs": [1, 10]}
    search = GridSearchCV(
        make_pipeline(FunctionTransformer(), model), grid, cv=2, scoring="neg_log_loss"
    ).fit(X, y > 0)
    assert search.best_params_ == {"tabularclassifier__max_epochs": 10}
    assert search.best_estimator_[-1].column_kinds_["c"] == "category"
    assert CalibratedClassifierCV(clone(model), cv=2).fit(X, y > 0).score(X, y > 0) > 0.9


@parametrize_with_checks(
    [TabularClassifier(**QUICK), TabularRegressor(**QUICK)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": (
            "repeating a row changes the batches and folds, and weighting it does not"
        ),
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def held_out(predictions, rows_of_a_group=1):
    rows = len(predictions["a"])
    groups = np.arange(rows) // rows_of_a_group
    return HeldOut(
        predictions, Objective("squared_error"), np.zeros((rows, 1)), np.ones(rows), groups
    )


def test_blend_weighs_independent_errors_by_inverse_variance():
    noise = np.random.default_rng(0).normal(size=(3, 20_000, 1))
    evidence = held_out({"a": noise[0], "bad": 2 * noise[1], "as good": noise[2]})
    assert evidence.best_shares(["a", "bad"]) == {"a": 0.8, "bad": 0.2}
    assert evidence.contenders() == ["a", "as good"]


def test_the_rows_of_a_group_are_one_piece_of_evidence():
    noise = np.repeat(np.random.default_rng(0).normal(size=(2, 10, 1)), 500, axis=1)
    predictions = {"a": noise[0], "b": noise[1]}
    assert len(held_out(predictions).contenders()) == 1
    assert held_out(predictions, 500).contenders() == ["a", "b"]


@pytest.mark.skipif("FASTNN_DATA" not in os.environ, reason="FASTNN_DATA is not set")
def test_penguins():
    X = pd.read_csv(Path(os.environ["FASTNN_DATA"]) / "penguins/penguins.csv")
    X, X_test, y, y_test = train_test_split(X, X.pop("species"), random_state=0)
    assert TabularClassifier(n_estimators=2, random_state=0).fit(X, y).score(X_test, y_test) > 0.95
