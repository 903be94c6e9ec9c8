"""Which cells are one label, which columns are identifiers, and what a model keeps of them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_helpers import fitted, kind_of, read, schema_of

from fastnn import TabularRegressor
from fastnn.estimators._table import UNSEEN

pytestmark = pytest.mark.filterwarnings("error")

BIG = 2**60


def codes_of(schema, values):
    return read(schema, values).codes[:, 0].tolist()


@pytest.mark.parametrize(
    "values",
    [
        pd.Series(["None", "Mild", "NA", "?", None] * 3),
        pd.Series(["3.1", "3.10", "NA", "", None, "a", "a ", "A"] * 3, dtype="category"),
        pd.Series(["3.1", "3.10", "3.2"] * 3),
        pd.Series([BIG, BIG + 1, BIG + 2, None] * 3, dtype="Int64"),
        pd.Series([2**63 + 1, 2**63 + 2] * 3, dtype="uint64"),
        pd.Series([str(BIG), str(BIG + 1), None] * 3),
    ],
)
def test_labels_stay_apart_and_each_row_is_read_alone(values):
    schema = schema_of(values)
    codes = codes_of(schema, values)
    assert len(set(codes) - {UNSEEN}) == len(values) / 3
    assert codes == [codes_of(schema, values[row : row + 1])[0] for row in range(len(values))]


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_long_codes_beside_a_null_in_other_libraries(library):
    module = pytest.importorskip(library)
    frame = module.DataFrame if library == "polars" else module.table
    schema = fitted(frame({"x": [BIG, BIG + 1, None] * 2}), ["x"])
    assert schema.read(frame({"x": [BIG + 1, BIG, BIG + 2]})).codes[:, 0].tolist() == [2, 1, UNSEEN]


@pytest.mark.parametrize(
    ("labels", "later"), [(["3.1", "3.10"], [3.1]), ([BIG, BIG + 1], [float(BIG)])]
)
def test_a_number_that_could_be_two_labels_is_an_error(labels, later):
    with pytest.raises(ValueError, match="Column 'x'.*could be any of the labels"):
        read(schema_of(labels * 2, categorical=["x"]), later)


def test_a_gap_word_and_a_null_stand_in_for_each_other():
    assert codes_of(schema_of(["None", "Mild"] * 2), [np.nan]) == [1]
    assert codes_of(schema_of([None, "Mild"] * 2), ["None", "n/a", ""]) == [0, 0, 0]


def test_a_category_of_fractions_in_any_precision():
    prices = np.arange(1, 30) * 0.11
    single = prices.astype(np.float32)
    forms = [
        prices,
        single,
        single.astype(float),
        prices.round(2).astype(str),
        pd.Categorical(single),
    ]
    for trained in forms:
        schema = schema_of(pd.Series(trained).repeat(2), categorical=["x"])
        expected = codes_of(schema, trained)
        assert len(set(expected)) == 29
        assert all(codes_of(schema, later) == expected for later in forms)


def test_letter_case_counts_only_where_the_target_shows_it():
    rng = np.random.default_rng(0)
    towns = [case(t) for t in ("Oslo", "Bergen") for case in (str, str.upper, str.lower)]
    labels = [*towns, "AA", "Aa", "aa"]
    picks = rng.integers(9, size=400)
    y = np.array([0, 0, 0, 3, 3, 3, 0, 1, 2])[picks] + rng.normal(size=400)
    codes = codes_of(schema_of(np.array(labels)[picks], y=y), labels)
    assert len(set(codes[:3])) == len(set(codes[3:6])) == 1 and len(set(codes)) == 5


def test_many_small_differences_of_case_count_together():
    rng = np.random.default_rng(0)
    labels = np.repeat([f"{letter}{i}" for i in range(200) for letter in "aA"], 3)
    y = np.repeat(rng.normal(size=400), 3) + rng.normal(size=1200)
    assert len(set(codes_of(schema_of(labels, y=y), labels))) == 400
    assert len(set(codes_of(schema_of(labels), labels))) == 200


@pytest.mark.parametrize("heavy_rows", ["precise", "important"])
def test_differences_of_case_show_whatever_the_weights_mean(heavy_rows):
    rng = np.random.default_rng(0)
    labels, picks = ["AA", "Aa", "Oslo", "OSLO"], rng.integers(4, size=300)
    weights = rng.lognormal(0, 4, 300)
    noise = rng.normal(size=300)
    if heavy_rows == "precise":
        weights = np.where(rng.random(300) < 0.8, 1, 3600)
        noise *= 30 / np.sqrt(weights)
    schema = schema_of(np.array(labels)[picks], y=2 * (picks == 0) + noise, weights=weights)
    codes = codes_of(schema, labels)
    assert codes[0] != codes[1] and codes[2] == codes[3]


def test_rows_of_weight_zero_have_no_say():
    schema = schema_of(["a", "a", "b", "b", "c", "c"], weights=[1, 1, 1, 1, 1, 0])
    assert codes_of(schema, ["a", "b", "c"]) == [0, 1, UNSEEN]


def test_the_target_decides_what_is_an_identifier():
    rng = np.random.default_rng(0)
    count, shuffled, noise = np.arange(200), rng.permutation(200), rng.normal(size=200)
    votes = rng.choice(10_000, 200, replace=False)
    ranked, classes = np.sort(noise), np.eye(3)[count // 67]
    for name, values, y, kind in [
        ("week_no", shuffled, 2 * shuffled, "number"),
        ("week_no", count, count > 100, "number"),
        ("lap_no", count, 2 * count, "number"),
        ("lap_no", count, count + 30 * noise, "number"),
        ("votes_no", votes, votes > 5000, "number"),
        ("votes_no", np.sort(votes), np.sort(votes), "number"),
        ("id", shuffled, np.sin(shuffled / 8), "number"),
        ("id", shuffled, 2 * shuffled, "number"),
        ("day", count, ranked, "number"),
        ("order_no", shuffled, noise, "identifier"),
        ("order_no", count, ranked, "identifier"),
        ("Id", count, ranked + noise / 10, "identifier"),
        ("Id", count[::-1], classes, "identifier"),
        ("Id", shuffled, classes[shuffled], "identifier"),
        ("Id", shuffled, ranked[shuffled], "identifier"),
        ("Id", np.where(count == 7, np.nan, count), ranked, "identifier"),
    ]:
        assert kind_of(values, name, y=y) == kind, (name, values[:3])


def test_a_label_seen_once_is_not_stored():
    rng = np.random.default_rng(0)
    emails = [f"private{i}@example.org" for i in range(98)] + ["", ""]
    amounts = [*map(str, range(99)), "private note"]
    X = pd.DataFrame({"email": emails, "declared": pd.Categorical(emails), "amount": amounts})
    with pytest.warns(UserWarning, match="read as missing"):
        model = TabularRegressor(n_estimators=1, max_epochs=1).fit(X, rng.normal(size=100))
    assert b"private" not in pickle.dumps(model)


def test_other_tables_with_names_are_matched_by_name():
    pa = pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    swapped = frame[["b", "a"]]
    batch = pa.RecordBatch.from_pandas(swapped)
    stream = pa.RecordBatchReader.from_batches(batch.schema, [batch])
    for table in batch, stream, swapped.to_records(index=False), swapped.assign(unused=[[1], [2]]):
        assert_array_equal(fitted(frame).read(table).numbers, frame)
    assert_array_equal(fitted(batch).read(frame).numbers, swapped)


def test_looking_for_a_new_label_leaves_nothing_in_the_stored_model():
    schema = schema_of(["Oslo", "Bergen"] * 3)
    stored, attributes = pickle.dumps(schema), set(vars(schema.columns[0]))
    expected = [*codes_of(schema, ["Oslo"]), UNSEEN]
    assert codes_of(schema, ["OSLO", "Bodø"]) == expected
    assert pickle.dumps(schema) == stored and set(vars(schema.columns[0])) == attributes
    assert codes_of(pickle.loads(stored), ["OSLO", "Bodø"]) == expected


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(["a", "b", "c"]),
        pd.RangeIndex(3),
        pd.Index([BIG, BIG + 1, BIG + 2]),
        pd.Index([0.1, 0.2, 0.3], dtype="float32"),
        pd.to_timedelta([1, 2, 3], unit="D"),
    ],
)
def test_categories_are_read_as_the_values_that_pandas_lists(labels):
    values = pd.Series(pd.Categorical.from_codes([2, 0, -1] * 3, labels))
    listed = pd.Series(values.tolist(), dtype=object)
    assert schema_of(values).columns[0].codes == schema_of(listed, "x", ["x"]).columns[0].codes


@pytest.mark.parametrize("rows", [10, 3000])
def test_text_held_by_arrow_is_read_like_objects(rows):
    pytest.importorskip("pyarrow")
    values = pd.Series(["b", None, "a", "NA", "b"] * (rows // 5), dtype=object)
    schema = schema_of(values)
    assert codes_of(schema, values.astype("string[pyarrow]")) == codes_of(schema, values)
