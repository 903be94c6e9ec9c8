"""`save` and `nn.load` for the tabular estimators."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stored_cases as cases
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastnn as nn

QUICK = {"n_estimators": 1, "max_epochs": 2, "random_state": 0}
# Format version 2: a regressor on `table(640, seed=0)`, and its first three predictions.
KEPT = Path(__file__).parents[1] / "data" / "format_2_table.safetensors"
KEPT_PREDICTIONS = [0.26652, 1.51885, 0.798526]


def table(rows, seed):
    X, y = cases.table(rows, seed)
    return X.assign(day_first=X["seen"].dt.strftime("%d/%m/%Y")), y


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.safetensors"


def test_the_kept_file_predicts_what_it_did():
    assert_allclose(nn.load(KEPT).predict(table(3, seed=1)[0]), KEPT_PREDICTIONS, atol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"loss": "poisson"}, {"loss": "quantile", "quantile": 0.8}]
)
@pytest.mark.filterwarnings("ignore:Column .as_text.")
def test_a_regressor_on_every_kind_of_column(path, options):
    (X, y), (new, _) = table(640, seed=0), table(40, seed=1)
    y = pd.DataFrame({"a": abs(y), "b": y**2})
    model = nn.TabularRegressor(**QUICK, **options).fit(X, y)
    model.save(path)
    loaded = nn.load(path)
    assert_array_equal(loaded.predict(new), model.predict(new))
    assert_allclose(loaded.score(X, y[["b", "a"]]), model.score(X, y), rtol=1e-12)
    assert vars(loaded).keys() == vars(model).keys()
    for name in "column_kinds_", "encoding_weights_", "histories_":
        assert getattr(loaded, name) == getattr(model, name)
    assert_array_equal(clone(loaded).fit(X, y).predict(new), model.predict(new))


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["no", "sì"]),
        np.array(["no", "yes"], object),
        np.array(["no", "yes"], "T" if hasattr(np.dtypes, "StringDType") else "U"),
        np.array([False, True]),
        np.array([-1, 2**62]),
        np.array([1.0, 2.0]),
    ],
)
def test_classes_and_parameters_come_back_as_they_were(path, classes):
    X = pd.DataFrame({0: np.arange(200) % 50, ("a", 1): np.arange(200) % 3})
    model = nn.TabularClassifier(
        n_estimators=np.int64(1),
        max_epochs=2,
        categorical_features=X.columns[:1],
        class_weight={classes[0]: 2, classes[1]: np.float32(1)},
        random_state=np.random.RandomState(0),
    ).fit(X, classes[X[0] % 2])
    model.save(path)
    loaded = nn.load(path)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert (loaded.class_weight, loaded.categorical_features) == (model.class_weight, [0])
    assert loaded.random_state.rand() == model.random_state.rand()


def test_a_mask_that_is_a_series_stays_a_mask(path):
    X = pd.DataFrame({"x": np.arange(60) / 7, "shop": np.arange(60) % 3})
    nn.TabularRegressor(categorical_features=X.dtypes != "f8", **QUICK).fit(X, X["x"]).save(path)
    assert nn.load(path).fit(X, X["x"]).column_kinds_ == {"x": "number", "shop": "category"}


def test_what_cannot_be_saved_leaves_the_file_whole(path):
    path.write_bytes(b"before")
    model = nn.TabularRegressor(**QUICK)
    with pytest.raises(NotFittedError):
        model.save(path)
    model.fit(pd.DataFrame({dt.date(2024, 1, 1): np.arange(9)}), np.arange(9))
    with pytest.raises(TypeError, match="holds no date. Name the columns"):
        model.save(path)
    assert path.read_bytes() == b"before"


def test_a_changed_file_or_a_foreign_class_is_refused(path):
    with safe_open(KEPT, "np") as file:
        text = file.metadata()["fastnn"]
    save_file(load_file(KEPT), path, {"fastnn": text.replace("shop 1", "shop I")})
    with pytest.raises(ValueError, match="checksum is wrong"):
        nn.load(path)
    edited = json.loads(text.replace('"part": "Schema"', '"part": "Popen"'))
    del edited["checksum"]
    save_file(load_file(KEPT), path, {"fastnn": json.dumps(edited)})
    with pytest.raises(ValueError, match="'Popen', which this fastnn does not have"):
        nn.load(path)
