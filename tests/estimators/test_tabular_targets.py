"""How the tabular estimators take y, and the rest of what comes with a table."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_class_weight

from fastnn import TabularClassifier, TabularRegressor
from fastnn.estimators._tabular_targets import target_array, weights_of_classes

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"n_estimators": 1, "max_epochs": 5, "numeric_encoding": "smooth", "random_state": 0}
X = np.random.default_rng(0).normal(size=(120, 2))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["yes", "Yes", "no"], "'Yes' and 'yes'"),
        (["yes", "no", "no "], "'no' and 'no '"),
        (["São", "Sa\u0303o", "Rio"], "differ only"),
        (["yes", "no", "?"], r"'\?', which looks like a missing value"),
        (["yes", "no", " "], "missing value"),
        (["yes", "no", "NA"], "missing value"),
        (["yes", "no", "nan"], "missing value"),
    ],
)
def test_split_labels_are_refused_unless_they_are_categories(labels, message):
    for y in labels * 40, np.array(labels * 40), pd.Series(labels * 40):
        with pytest.raises(ValueError, match=f"{message}.*categorical dtype"):
            TabularClassifier(**QUICK).fit(X, y)
    for y in pd.Categorical(labels * 40), pd.Series(labels * 40, dtype="category"):
        model = TabularClassifier(**QUICK).fit(X, y, X_val=X[:3], y_val=labels)
        assert model.classes_.tolist() == sorted(labels)


@pytest.mark.parametrize(
    "labels", [["None", "Mild"], ["NA", "EU"], [" yes", " no"], ["3.1", "3.10"], ["C", "C++", "-"]]
)
def test_ordinary_labels_are_kept(labels):
    model = TabularClassifier(**QUICK).fit(X, np.resize(labels, 120))
    assert model.classes_.tolist() == sorted(labels)


def test_categories_of_polars_and_arrow_are_kept():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    labels = ["AA", "Aa", "?"]
    coded = pa.array(labels * 40).dictionary_encode()
    for y in pl.Series(labels * 40, dtype=pl.Enum(labels)), coded, pa.chunked_array([coded]):
        assert TabularClassifier(**QUICK).fit(X, y).classes_.tolist() == sorted(labels)


@pytest.mark.parametrize("values", [["a", None, "b"], [1, None, 2]])
def test_a_null_in_an_arrow_dictionary_is_a_gap(values):
    pa = pytest.importorskip("pyarrow")
    coded = pa.array(values).dictionary_encode()
    for y in coded, pa.chunked_array([coded]), pa.table({"y": coded}):
        with pytest.raises(ValueError, match="missing values, first in row 1"):
            target_array(y, "y", 3)


def test_a_masked_target_is_a_gap():
    with pytest.raises(ValueError, match="missing values, first in row 2"):
        target_array(np.ma.masked_equal([1, 2, -999], -999), "y", 3)


def test_a_target_that_hardly_repeats_is_refused():
    y = [f"note {i}" for i in range(118)] + ["ok"] * 2
    with pytest.raises(ValueError, match="118 of the 120 labels in y occur once only"):
        TabularClassifier().fit(X, y)


def test_memory_does_not_grow_as_rows_times_classes():
    y = np.arange(20_000) % 2_000
    table = np.random.default_rng(0).normal(size=(len(y), 1))
    tracemalloc.start()
    try:
        TabularClassifier(**{**QUICK, "max_epochs": 1}).fit(table, y).predict(table)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 20_000 * 2_000  # y, one-hot in float32


def test_many_classes_are_learned():
    y = np.arange(1600) % 80
    table = np.eye(80)[y]
    model = TabularClassifier(**{**QUICK, "max_epochs": 40}).fit(table, y)
    assert model.score(table, y) > 0.95


@pytest.mark.parametrize("class_weight", [{"0": 1, "1": 9}, {"1": 9}, {0: 1, 1: 9}, "balanced"])
def test_class_weights_on_digits_as_text(class_weight):
    y = (X[:, 0] > 1).astype(int)
    on_numbers = class_weight if class_weight == "balanced" else {1: 9}
    expected = TabularClassifier(class_weight=on_numbers, **QUICK).fit(X, y).predict_proba(X)
    model = TabularClassifier(class_weight=class_weight, **QUICK).fit(X, y.astype(str))
    assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"b": 3}])
def test_class_weights_against_scikit_learn(class_weight):
    y = np.array(list("aaaabbc"))
    classes, counts = np.unique(y, return_counts=True)
    expected = compute_class_weight(class_weight, classes=classes, y=y)
    assert_allclose(weights_of_classes(class_weight, classes, counts), expected / expected.mean())


def test_target_columns_are_matched_by_name():
    Y = pd.DataFrame({"a": X[:, 0], "b": 5 - X[:, 1]})
    expected = TabularRegressor(**QUICK).fit(X, Y, X_val=X, y_val=Y.to_numpy())
    model = TabularRegressor(**QUICK).fit(X, Y, X_val=X, y_val=Y[["b", "a"]])
    assert model.histories_[0]["val_loss"] == expected.histories_[0]["val_loss"]
    assert model.score(X, Y[["b", "a"]]) == pytest.approx(model.score(X, Y.to_numpy()))
    with pytest.raises(ValueError, match=r"y_val lacks columns .*\['b'\]"):
        model.fit(X, Y, X_val=X, y_val=Y.rename(columns={"b": "c"}))
    model.fit(X, Y[["a"]], X_val=X, y_val=Y[["a"]].rename(columns={"a": "c"}))


def test_validation_weights_weigh_the_validation_loss():
    y, weights = X[:, 0], np.arange(120) % 3 * 5.0
    y_val = np.where(weights > 0, y, 1e300)
    model = TabularRegressor(**QUICK).fit(X, y, X_val=X, y_val=y_val, sample_weight_val=weights)
    expected = np.average((model.predict(X) - y) ** 2, weights=weights) / y.var()
    assert_allclose(min(model.histories_[0]["val_loss"]), expected, rtol=1e-4)


def test_validation_rows_that_missed_the_scaler_are_refused():
    raw, y = 500 + 20 * X, X[:, 0]
    pipeline = make_pipeline(StandardScaler(), TabularRegressor(**QUICK))
    with pytest.raises(ValueError, match="X has been scaled, but X_val has not"):
        pipeline.fit(raw, y, tabularregressor__X_val=raw, tabularregressor__y_val=y)


def test_later_dates_and_infinities_are_not_on_another_scale():
    days = pd.date_range("2024-01-01", periods=120, freq="h")
    table = pd.DataFrame({"day": days, "x": np.append(X[1:, 0], np.inf)})
    later = table.assign(day=days + pd.Timedelta(days=180))
    model = TabularRegressor(**QUICK).fit(table, X[:, 1], X_val=later, y_val=X[:, 1])
    assert np.isfinite(model.predict(later)).all()


def test_metadata_is_routed():
    raw, y, groups, weights = 500 + 20 * X, X[:, 0], np.arange(120) // 10, np.arange(120.0)
    with sklearn.config_context(enable_metadata_routing=True):
        model = TabularRegressor(**QUICK).set_fit_request(groups=True)
        options = dict(params={"groups": groups}, return_estimator=True, return_indices=True)
        result = cross_validate(model, X, y, cv=GroupKFold(2), **options)
        model.set_fit_request(X_val=True, y_val=True, sample_weight_val=True)
        pipeline = make_pipeline(StandardScaler(), model, transform_input=["X_val"])
        pipeline.fit(raw, y, X_val=raw, y_val=y, sample_weight_val=weights)
    rows = result["indices"]["train"][0]
    direct = TabularRegressor(**QUICK).fit(X[rows], y[rows], groups=groups[rows])
    assert_array_equal(result["estimator"][0].predict(X), direct.predict(X))
    scaled = pipeline[0].transform(raw)
    direct.fit(scaled, y, X_val=scaled, y_val=y, sample_weight_val=weights)
    assert model.histories_[0]["val_loss"] == direct.histories_[0]["val_loss"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_scikit_learns_transform_output_changes_nothing(library):
    pytest.importorskip(library)
    table = pd.DataFrame({"x": X[:, 0], "shop": [f"shop {i % 20}" for i in range(120)]})
    expected = TabularRegressor(**QUICK).fit(table, X[:, 0]).predict(table)
    with sklearn.config_context(transform_output=library):
        assert_array_equal(TabularRegressor(**QUICK).fit(table, X[:, 0]).predict(table), expected)


@pytest.mark.parametrize("kind", [TabularClassifier, TabularRegressor])
def test_a_round_trip_through_skops(kind):
    skops = pytest.importorskip("skops.io")
    days = pd.date_range("2024-01-01", periods=120)
    table = pd.DataFrame({"x": X[:, 0], "day": days, "shop": [f"s{i % 20}" for i in range(120)]})
    model = kind(**QUICK).fit(table, X[:, 0] > 0)
    stored = skops.dumps(model)
    twin = skops.loads(stored, trusted=skops.get_untrusted_types(data=stored))
    assert_array_equal(twin.predict(table), model.predict(table))
