"""Folds, copies, groups, weights and look-ups: nothing leaks, and every row counts as it should."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, recall_score

from fastnn import TabularClassifier, TabularRegressor
from fastnn.estimators._table import Table
from fastnn.estimators._tabular_copies import merge_copies
from fastnn.estimators._tabular_entities import find_entities
from fastnn.estimators._tabular_folds import validation_masks
from fastnn.estimators._tabular_inputs import Encoder
from fastnn.estimators._tabular_lookups import ValueCodes, without_rounding_twins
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


def rows_of(table, y=None, weights=None, groups=None):
    count = len(table)
    y = np.arange(count, dtype=float) if y is None else y
    weights = np.ones(count) if weights is None else weights
    return Rows(
        table, y.reshape(count, 1), 1, weights, np.arange(count) if groups is None else groups
    )


def test_folds_are_stratified_and_keep_a_lone_row_in_training():
    classes = np.repeat([0, 1, 2], [48, 16, 1])
    masks = validation_masks(classes, np.arange(65), 8, np.random.RandomState(0))
    assert_array_equal(np.sum(masks, axis=0), classes < 2)
    assert [np.sum(classes[mask] == 1) for mask in masks] == [2] * 8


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
    measured = traits[patient] + rng.normal(size=(1000, 6)) / 100  # so no value gives them away
    X = np.column_stack([measured, rng.normal(size=1000)])
    new = np.column_stack([traits[100:], np.zeros(400)])
    model = TabularClassifier(**QUICK)
    by_row, by_patient = (
        log_loss(ill[100:], model.fit(X, ill[patient], groups=groups).predict_proba(new))
        for groups in (None, [f"patient {number}" for number in patient])
    )
    assert by_patient < 0.65 and by_row > 0.9  # a coin has 0.69, and the truth 0.5


@pytest.mark.parametrize("fixes_y", ["every value", "one value", "no value", "a rare class"])
def test_entities_are_values_that_fix_the_target(rng, fixes_y):
    key = rng.integers(200, size=1000)
    y = {
        "every value": key % 7 % 2,
        "one value": (key > 120) * rng.integers(2, size=1000),
        "no value": rng.integers(2, size=1000),
        "a rare class": np.arange(1000) < 3,
    }[fixes_y]
    table = of_numbers(rng.random(1000), key % 2, np.sqrt(key))
    found = find_entities(rows_of(table, y.astype(float)))
    assert (found is not None) == (fixes_y == "every value")
    if found:
        assert list(found[0]) == [2] and len(set(found[0][2].codes)) == np.sum(np.bincount(key) > 1)
        assert_array_equal(found[1], np.unique(key, return_inverse=True)[1])


@pytest.mark.parametrize(("labels", "key"), [(20, "choices"), (50, "labels")])
def test_a_label_of_one_row_or_group_is_as_one_never_seen(labels, key):
    codes = np.concatenate([np.arange(100) % labels, [60], [61] * 9, [-1] * 30])
    encoder = Encoder(rows_of(of_codes(codes), groups=np.where(codes == 61, 1000, np.arange(140))))
    assert_array_equal(
        encoder.transform(of_codes(range(labels)))[key].ravel(), range(1, labels + 1)
    )
    odd = encoder.transform(of_codes([60, 61, -1, 99]))
    assert not odd[key].any() and not np.ptp(odd["numbers"])


def test_precise_rows_are_not_drowned_by_noisy_ones(rng):
    effects, store = rng.normal(size=200), rng.integers(200, size=4000)
    weights = np.where(rng.random(4000) < 0.7, 1, 400)
    y = effects[store] + rng.normal(size=4000) * 10 / np.sqrt(weights)
    stores = pd.DataFrame({"store": [f"store {i}" for i in range(200)]})
    model = TabularRegressor(**QUICK).fit(stores.iloc[store], y, weights)
    assert model.score(stores, effects) > 0.85


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.floats(), min_size=2, max_size=30), st.lists(st.floats(), min_size=1))
def test_any_floats_encode_to_small_numbers(train, test):
    encoder = Encoder(rows_of(of_numbers(train)))
    for table in of_numbers(train), of_numbers(test):
        for array in (*encoder.transform(table).values(), encoder.linear_inputs(table)):
            assert np.all(abs(array) <= 20)


def test_ranks_by_hand():
    encoder = Encoder(rows_of(of_numbers([0, 1, 2, 10, np.nan])))
    ranks = encoder.transform(of_numbers([-5, 0.5, 6, 99, np.nan]))["ranks"]
    assert_allclose(ranks.ravel(), np.array([0, 0.5, 2.5, 3, 1]) / 3, rtol=1e-6)


def test_scales_are_those_of_repeated_rows(rng):
    x, weights = rng.lognormal(size=200), rng.integers(1, 30, 200)
    repeated = np.repeat(x, weights)
    encoder = Encoder(rows_of(of_numbers(x), weights=weights))
    edges = np.quantile(repeated, np.linspace(0, 1, 13), method="inverted_cdf")
    assert_allclose(encoder.edges[0][0], edges)
    assert_allclose([*encoder.scale.median, *encoder.scale.spread], [edges[6], edges[9] - edges[3]])
    numbers = encoder.transform(of_numbers(repeated))["numbers"]
    assert_allclose([numbers.mean(), numbers.std()], [0, 1], atol=1e-6)


def acts_as_code(x, *about_rows, **options):
    return bool(Encoder(rows_of(of_numbers(x), *about_rows, **options)).value_codes)


def test_a_number_is_a_label_only_if_the_f_test_says_so(rng):
    x, (noise, effects) = rng.integers(100, size=4000), rng.normal(size=(2, 4000))
    assert acts_as_code(x, effects[x] + noise) and not acts_as_code(x, x / 50 + noise)
    weights = np.where(rng.random(4000) < 0.7, 1, 400)
    y = effects[x] / 2 + noise * 5 / np.sqrt(weights)
    assert acts_as_code(x, y, weights) and not acts_as_code(x, y)
    assert not acts_as_code(x, noise, weights)
    groups = np.arange(4000) // 10
    assert acts_as_code(x[groups], noise[groups])
    assert not acts_as_code(x[groups], noise[groups], groups=groups)


@pytest.mark.parametrize("fitted_as", [np.float64, np.float32, np.float16])
def test_prices_are_looked_up_in_any_precision(fitted_as):
    cents = np.arange(1, 101)
    codes = ValueCodes((cents / 100).astype(fitted_as).astype(float))
    for prices in cents / 100, cents * 0.01, np.float32(cents / 100), np.float16(cents / 100):
        assert_array_equal(codes.of(prices.astype(float)), np.arange(100))
    assert np.all(codes.of(np.append(cents / 100 + 0.003, np.nan)) == -1)


@pytest.mark.parametrize("first", [4_095, 20_240_129, 10**15])
def test_a_new_code_is_not_taken_for_its_neighbour(first):
    codes = ValueCodes(first + np.array([0.0, 2, 3, 4, 5]))
    assert_array_equal(codes.of(first + np.arange(7.0)), [0, -1, 1, 2, 3, 4, -1])


def test_only_rounding_makes_twins(rng):
    x = np.array([0.3, 0.1 + 0.2, float(np.float32(0.3)), 0.4, 0.5])
    assert_array_equal(without_rounding_twins(x), [0.3, 0.3, 0.3, 0.4, 0.5])
    close = 1e6 + rng.random(1000)
    assert_allclose(without_rounding_twins(close), close, rtol=0, atol=1e-5)
