"""Validation rows that missed the scaler are refused, and rows that only drifted are not."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import config_context, datasets, preprocessing
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler

import fastnn as nn
from fastnn.estimators._validation_scale import require_same_scale

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SCALERS = [
    StandardScaler(),
    MinMaxScaler(),
    MinMaxScaler((-2, 2)),
    MaxAbsScaler(),
    preprocessing.RobustScaler(),
    preprocessing.QuantileTransformer(n_quantiles=50),
    preprocessing.PowerTransformer(),
    Normalizer(),
    Normalizer("l1"),
    Normalizer("max"),
    PCA(whiten=True),
]
rng = np.random.default_rng(0)
TABLES = {
    "wine": datasets.load_wine().data,
    "iris": datasets.load_iris().data,
    "diabetes": datasets.load_diabetes(scaled=False).data,
    "normal": rng.normal([50, 0, -300], [10, 40, 5], (300, 3)),
}


def assert_only_raw_rows_are_refused(scaler, table):
    X, X_val = train_test_split(table, random_state=0)
    scaled = scaler.fit_transform(X)
    require_same_scale(scaled, scaler.transform(X_val))
    with pytest.raises(ValueError, match="transform_input"):
        require_same_scale(scaled, X_val)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("scaler", SCALERS, ids=repr)
def test_every_scaler_is_noticed(scaler, table):
    assert_only_raw_rows_are_refused(scaler, TABLES[table])


@pytest.mark.parametrize(
    ("scaler", "table"),
    [
        (StandardScaler(), datasets.load_diabetes().data),  # raw values are the smaller
        (StandardScaler(), rng.uniform(size=(300, 10))),
        (StandardScaler(), datasets.load_digits().data),
        (StandardScaler(), TABLES["wine"].astype(np.float32)),
        (StandardScaler(), np.where(rng.uniform(size=(178, 13)) < 0.1, np.nan, TABLES["wine"])),
        (StandardScaler(), rng.normal(size=(300, 6)) * [1, 1, 1, 1, 1, 1000]),
        (StandardScaler(), np.column_stack([TABLES["iris"], rng.normal(size=150)])),
        (StandardScaler(with_std=False), TABLES["wine"]),
        (PCA(), TABLES["wine"]),
        (MaxAbsScaler(), 99 * scipy.sparse.random(300, 200, 0.05, "csr", random_state=0)),
        (Normalizer(), 99 * scipy.sparse.random(300, 200, 0.05, "csr", random_state=0)),
    ],
)
def test_other_tables(scaler, table):
    assert_only_raw_rows_are_refused(scaler, table)


@settings(max_examples=150)
@given(st.integers(0, 999), st.sampled_from(SCALERS[:5]), st.integers(1, 8), st.integers(10, 99))
def test_rows_that_drifted_pass(seed, scaler, columns, held):
    rng = np.random.default_rng(seed)
    noise, later = rng.normal(size=(200 + held, columns)), np.arange(200 + held)[:, None] >= 200
    for table in [
        noise + 4 * later,
        noise * (1 + 3 * later),
        noise * (1 - 0.5 * later),
        noise + later * 25 * (np.arange(columns) == 4),
        noise + np.arange(200 + held)[:, None],
        noise.cumsum(axis=0),
        np.column_stack([noise, later | (np.arange(200 + held)[:, None] == 0)]),  # a rare flag
    ]:
        require_same_scale(scaler.fit_transform(table[:200]), scaler.transform(table[200:]))


def test_one_wild_row_a_grid_and_unscaled_training_rows_pass():
    X = StandardScaler().fit_transform(TABLES["wine"])
    require_same_scale(X, np.vstack([X[:5], np.full(13, 1e9)]))
    require_same_scale(np.linspace(-1, 1, 200)[:, None], np.linspace(-3, 3, 61)[:, None])
    require_same_scale(TABLES["wine"], 1000 * TABLES["wine"])


def test_the_routing_that_the_error_shows_works():
    X, y = datasets.load_wine(return_X_y=True)
    X, X_val, y, y_val = train_test_split(X, y, random_state=0)
    mlp = nn.MLPClassifier(early_stopping=True, learning_rate_init=0.01, random_state=0)
    with pytest.raises(ValueError, match="X_val has not"):
        make_pipeline(StandardScaler(), mlp).fit(
            X, y, mlpclassifier__X_val=X_val, mlpclassifier__y_val=y_val
        )
    with config_context(enable_metadata_routing=True):
        mlp.set_fit_request(X_val=True, y_val=True)
        pipeline = make_pipeline(StandardScaler(), mlp, transform_input=["X_val"])
        pipeline.fit(X, y, X_val=X_val, y_val=y_val)
    assert mlp.best_validation_score_ == pipeline.score(X_val, y_val) > 0.9
