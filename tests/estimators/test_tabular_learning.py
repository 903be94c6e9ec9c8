"""Folds, copies, groups, weights and look-ups: nothing leaks, and every row counts as it should."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, recall_score
from sklearn.preprocessing import TargetEncoder

from fastnn import TabularClassifier, TabularRegressor
from fastnn.estimators._table import Table
from fastnn.estimators._tabular_copies import merge_copies
from fastnn.estimators._tabular_encoder import NumberEncoder, TableEncoder
from fastnn.estimators._tabular_folds import validation_masks
from fastnn.estimators._tabular_lookups import (
    MeanTargets,
    exact_values_matter,
    shared_labels,
    without_rounding_twins,
)
from fastnn.estimators._tabular_rows import Rows

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"n_estimators": 1, "max_epochs": 20, "random_state": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def of_numbers(*columns):
    return Table(np.column_stack(columns).astype(float), np.empty((len(columns[0]), 0), int))


def of_codes(codes):
    return Table(np.empty((len(codes), 0)), np.asarray(codes)[:, None])


def test_folds_are_stratified_and_keep_a_lone_row_in_training():
    classes = np.repeat([0, 1, 2], [50, 10, 1])
    masks = validation_masks(classes, np.arange(61), 5, np.random.RandomState(0))
    assert_array_equal(np.sum(masks, axis=0), classes < 2)
    assert [np.sum(classes[mask] == 1) for mask in masks] == [2] * 5


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 12)), min_size=1, max_size=40))
def test_folds_part_no_group_and_take_no_class_out_of_training(pairs):
    classes, groups = np.array(pairs + [(0, 20), (0, 21), (0, 22), (0, 23), (0, 24)]).T
    for mask in validation_masks(classes, groups, 7, np.random.RandomState(0)):
        assert mask.any() and not set(groups[mask]) & set(groups[~mask])
        assert set(classes[~mask]) == set(classes)


def test_a_group_with_most_of_the_rows_is_never_held_out():
    groups = np.repeat([0, 1, 2], [96, 3, 1])
    masks = validation_masks(np.zeros(100, int), groups, 4, np.random.RandomState(0))
    assert sorted(mask.sum() for mask in masks) == [1, 1, 3, 3]


def test_an_oversampled_class_is_not_recognised_by_its_tickets(rng):
    y = (rng.random(1600) < 0.1).astype(int)
    X = pd.DataFrame({"x": rng.normal(2 * y), "ticket": [f"T{i}" for i in range(1600)]})
    rows = np.repeat(np.arange(800), 1 + 8 * y[:800])
    model = TabularClassifier(**QUICK).fit(X.iloc[rows], y[rows])
    assert recall_score(y[800:], model.predict(X[800:])) > 0.6


def merged(table, y):
    return merge_copies(Rows(table, y, 2, np.ones(len(y)), np.arange(len(y))))


@pytest.mark.parametrize("copying", ["one class", "at random", "twice", "ten times", "a join"])
def test_copies_become_weights(rng, copying):
    y, x = (np.arange(500) % 10 == 0).astype(int), rng.normal(size=(2, 500))
    x[1, ::7] = np.nan
    counts = {
        "one class": 1 + 8 * y,
        "at random": 1 + rng.poisson(8 * y),
        "twice": np.full(500, 2),
        "ten times": np.full(500, 10),
        "a join": rng.integers(1, 6, 500),
    }[copying]
    rows = merged(of_numbers(*np.repeat(x, counts, axis=1)), np.repeat(y, counts))
    assert_array_equal(rows.table.numbers, x.T)
    assert_array_equal(rows.weights, counts)


@pytest.mark.parametrize(
    "kind", ["coarse", "one column", "noisy", "look-up", "popular", "truth table", "default"]
)
def test_rows_that_repeat_by_themselves_are_left(rng, kind):
    key = {
        "look-up": rng.integers(100, size=1000),
        "popular": rng.zipf(1.3, 1000) % 5000,
        "truth table": np.arange(80) % 16,
        "default": np.arange(1000) * (rng.random(1000) < 0.7),
    }.get(kind, rng.integers(512, size=1000))
    columns = {"coarse": [key % 8, key // 8 % 8, key // 64], "one column": [key]}
    y = rng.integers(2, size=len(key)) if kind == "noisy" else key % 3 % 2
    assert len(merged(of_numbers(*columns.get(kind, [key, np.sin(key)])), y)) == len(y)


def test_labels_that_recur_a_few_times_each_are_left(rng):
    shop = rng.integers(100, size=300)
    assert len(merged(Table(np.empty((300, 0)), np.c_[shop, shop % 7]), shop % 2)) == 300


def test_sales_from_a_catalogue_are_left_but_a_shuffled_join_is_merged(rng):
    prices = rng.random(500)
    sold, joined = rng.integers(500, size=1500), np.repeat(np.arange(500), rng.integers(1, 7, 500))
    for item, left in (sold, 1500), (rng.permutation(joined), 500):
        assert len(merged(Table(prices[item, None], item[:, None]), item % 2)) == left


def test_groups_keep_a_model_honest_about_new_patients(rng):
    traits = rng.normal(size=(500, 6))
    ill = traits[:, 0] + rng.normal(size=500) > 0
    patient = np.repeat(np.arange(100), 10)
    X = np.column_stack([traits[patient], rng.normal(size=1000)])
    new = np.column_stack([traits[100:], np.zeros(400)])
    model = TabularClassifier(**QUICK)
    by_row, by_patient = (
        log_loss(ill[100:], model.fit(X, ill[patient], groups=groups).predict_proba(new))
        for groups in (None, [f"patient {number}" for number in patient])
    )
    assert by_patient < 0.65 and by_row > 0.9  # a coin has 0.69, and the truth 0.5


def test_a_groups_targets_stay_out_of_its_encoding(rng):
    groups = np.repeat(np.arange(600), 5)
    table, noise = of_codes(groups // 3), rng.normal(size=(600, 1))[groups]
    by_row, by_group = (
        np.corrcoef(TableEncoder(0, 0).fit_transform(table, noise, groups=g)[:, 0], noise[:, 0])
        for g in (None, groups)
    )
    assert abs(by_group[0, 1]) < 0.1 and by_row[0, 1] > 0.4


def test_a_label_of_one_row_or_group_is_not_kept(rng):
    codes = np.concatenate([np.arange(100) % 20, [20], [21] * 9, [-1] * 30])
    groups = np.where(codes == 21, 1000, np.arange(140))
    encoder = TableEncoder(0, 0)
    table = Table(np.empty((140, 0)), shared_labels(codes[:, None], groups))
    encoder.fit_transform(table, rng.normal(size=(140, 1)), groups=groups)
    assert_array_equal(encoder.target_means[0].values, np.arange(20))
    assert_array_equal(encoder.one_hot.labels, [np.arange(20)])
    assert not np.ptp(encoder.transform(of_codes([20, 21, -1, 99])), axis=0).any()


def test_a_label_of_two_rows_is_learnt_while_one_is_held_out_but_not_one_of_a_group(rng):
    X = pd.DataFrame({"shop": [f"shop {i // 2}" for i in range(200)]})
    y, model = rng.normal(size=100).repeat(2) + rng.normal(size=200) / 10, TabularRegressor(**QUICK)
    kept = []
    for groups in None, X["shop"]:
        (member, *_), *_ = model.fit(X, y, groups=groups)._ensemble.members.values()
        kept.append(len(member.encoder.target_means[0].values))
    assert kept[0] > 90 and kept[1] == 0  # about 64 shops have both rows among four fifths


def test_precise_rows_are_not_drowned_by_noisy_ones(rng):
    effects, store = rng.normal(size=200), rng.integers(200, size=4000)
    weights = np.where(rng.random(4000) < 0.7, 1, 400)
    y = effects[store] + rng.normal(size=4000) * 10 / np.sqrt(weights)
    stores = pd.DataFrame({"store": [f"store {i}" for i in range(200)]})
    model = TabularRegressor(**QUICK).fit(stores.iloc[store], y, weights)
    assert model.score(stores, effects) > 0.85


def test_mean_targets_against_scikit_learn_on_repeated_rows(rng):
    keys, weights = rng.integers(30, size=(400, 1)) / 7, rng.integers(1, 5, 400)
    keys[::9] = np.nan
    y = rng.normal(size=400)
    y -= np.average(y, weights=weights)
    theirs = TargetEncoder(target_type="continuous", smooth=10.0)
    theirs.fit(np.repeat(keys, weights, axis=0), np.repeat(y, weights))
    ours = MeanTargets(0, keys, y[:, None], weights, np.arange(400), exact=False)
    keys[0] = 99
    assert_allclose(ours.transform(keys), theirs.transform(keys), atol=1e-12)


def test_scales_are_those_of_repeated_rows(rng):
    x, weights = rng.lognormal(size=200), rng.integers(1, 30, 200)
    repeated = np.repeat(x, weights)
    encoder = NumberEncoder(x, 4, weights)
    quartiles = np.quantile(repeated, np.linspace(0, 1, 5), method="inverted_cdf")
    assert_allclose(encoder.edges, quartiles)
    assert_allclose([encoder.median, encoder.spread], [quartiles[2], quartiles[3] - quartiles[1]])
    assert_allclose(encoder.transform(repeated)[0].std(), 1)
    matrix = TableEncoder(4, 0).fit_transform(of_numbers(x), x[:, None], weights)
    assert_allclose(np.average(matrix, axis=0, weights=weights), 0, atol=1e-6)


def test_the_f_test_heeds_weights_and_groups(rng):
    x, edges, ones = rng.integers(100, size=4000), np.linspace(0, 99, 9), np.ones(4000)
    rows, (noise, effects) = np.arange(4000), rng.normal(size=(2, 4000, 1))
    weights = np.where(rng.random(4000) < 0.7, 1, 400)
    y = effects[x] + noise * 10 / np.sqrt(weights)[:, None]
    assert exact_values_matter(x, edges, y, weights, rows)
    assert not exact_values_matter(x, edges, y, ones, rows)
    assert not exact_values_matter(x, edges, noise, weights, rows)
    groups = rows // 10
    assert exact_values_matter(x[groups], edges, noise[groups], ones, rows)
    assert not exact_values_matter(x[groups], edges, noise[groups], ones, groups)


@pytest.mark.parametrize("fitted_as", [np.float64, np.float32, np.float16])
def test_prices_are_looked_up_in_any_precision(rng, fitted_as):
    cents = rng.integers(1, 101, 4000)
    y = rng.normal(size=(101, 1))[cents]
    encoder = TableEncoder(bins=8, seed=0)
    encoder.fit_transform(of_numbers((cents / 100).astype(fitted_as)), y)
    expected = encoder.transform(of_numbers((cents / 100).astype(fitted_as)))[:, 0]
    assert np.corrcoef(expected, y[:, 0])[0, 1] > 0.99
    for prices in cents / 100, cents * 0.01, np.float32(cents / 100), np.float16(cents / 100):
        assert_array_equal(encoder.transform(of_numbers(prices))[:, 0], expected)
    assert np.ptp(encoder.transform(of_numbers(cents / 100 + 0.003))[:, 0]) == 0


@pytest.mark.parametrize("first", [4_095, 20_240_129, 10**15])
def test_a_new_code_is_not_taken_for_its_neighbour(first):
    keys = np.repeat(first + np.array([[0.0], [2], [3], [4], [5]]), 2, axis=0)
    means = MeanTargets(0, keys, np.ones((10, 1)), np.ones(10), np.arange(10), exact=False)
    assert_allclose(means.transform(first + np.arange(7.0)[:, None]).T * 6, [[1, 0, 1, 1, 1, 1, 0]])


def test_only_rounding_makes_twins(rng):
    x = np.array([0.3, 0.1 + 0.2, float(np.float32(0.3)), 0.4, 0.5, np.nan])
    assert_array_equal(without_rounding_twins(x), [0.3, 0.3, 0.3, 0.4, 0.5, np.nan])
    close = 1e6 + rng.random(1000)
    assert_allclose(without_rounding_twins(close), close, rtol=0, atol=1e-5)
