"""Tables as people bring them give the same numbers as clean ones, or an error that says why."""

import datetime as dt
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from table_helpers import fitted, read, schema_of

from fastnn.estimators._tabular_targets import target_array

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


@pytest.mark.parametrize(
    "values",
    [
        [1.0, NAN, 3.0],
        pd.array([1, None, 3], dtype="Int64"),
        pd.array([1, None, 3], dtype="UInt8"),
        pd.array([1, None, 3], dtype="Float32"),
        pd.array([1, pd.NA, 3], dtype=object),
        pd.array(["1", None, "3"], dtype="string"),
        pd.arrays.SparseArray([1.0, NAN, 3.0]),
        [Decimal(1), None, Decimal(3)],
        [" 1.0", "?", "+3e0 "],
        ["1", " ", 3],
        ["1", "-", "3"],
    ],
)
def test_numbers_in_any_form(values):
    for schema in schema_of(values), schema_of([0.5, 2.0]):
        assert_array_equal(read(schema, values).numbers[:, 0], [1, NAN, 3])


@pytest.mark.parametrize("bad", ["1,234", "3,5", "$4", "12 kg", "1_000", "ten", "2024-01-31"])
def test_unreadable_number_is_named(bad):
    with pytest.raises(ValueError, match="Column 'x' has .* in row 2") as error:
        read(schema_of([1.5, 2.5]), ["1", "1", bad])
    assert repr(bad) in str(error.value)


@pytest.mark.parametrize(
    "values",
    [pd.array([True, None, False], dtype="boolean"), [True, None, False], ["TRUE", "", "false"]],
)
def test_booleans(values):
    assert_array_equal(read(schema_of([True, False]), values).numbers[:, 0], [1, NAN, 0])


def test_stray_word_among_numbers_is_a_gap():
    with pytest.warns(UserWarning, match="'refused'.* missing"):
        schema = schema_of([*map(str, range(50)), "refused"])
    assert_array_equal(read(schema, ["7", "refused"]).numbers[:, 0], [7, NAN])
    with pytest.raises(ValueError, match="'other'"):
        read(schema, ["other"])


DATES = pd.to_datetime(["2024-01-01 06:00", None, "2024-07-06 18:00"])


@pytest.mark.parametrize(
    "values",
    [
        DATES.as_unit("ns"),
        DATES.as_unit("s"),
        DATES.to_period("h"),
        ["2024-01-01T06:00", None, "2024/07/06 18:00:00"],
        pd.array([dt.datetime(2024, 1, 1, 6), None, np.datetime64("2024-07-06T18", "ns")], object),
    ],
)
def test_dates_in_any_form(values):
    for schema in schema_of(values), schema_of(DATES):
        table = read(schema, values)
        assert_array_equal(table.numbers[:, 0], [1704088800, NAN, 1720288800])
        assert_allclose(table.numbers[:, 3], [1, NAN, -1])  # the sine of the time of day
        assert (table.codes[2, 0] - table.codes[0, 0]) % 7 == 5  # Monday to Saturday


def test_time_zones():
    utc = DATES.tz_localize("UTC")
    schema = schema_of(utc)
    for same in utc.tz_convert("Asia/Tokyo"), ["2024-01-01T07:00+01:00", "", "2024-07-06 18:00Z"]:
        assert_array_equal(read(schema, same).numbers, read(schema, utc).numbers)
    with pytest.raises(ValueError, match="with a time zone"):
        read(schema, DATES)
    with pytest.raises(ValueError, match="without a time zone"):
        read(schema_of(DATES), utc)


@pytest.mark.parametrize("values", [["01/02/2024"], [45292], ["2024-13-45"]])
def test_ambiguous_date_is_refused(values):
    with pytest.raises(ValueError, match="Column 'x'.*dates"):
        read(schema_of(DATES), values)


def test_durations_and_clock_times_are_seconds():
    for values in pd.to_timedelta([1, 2], unit="h"), [dt.time(1), dt.time(2)]:
        assert_array_equal(read(schema_of(values), values).numbers[:, 0], [3600, 7200])


def test_categories_match_by_label():
    schema = schema_of(pd.Categorical(["red", "blue", None] * 2, ["red", "blue"]))
    red, blue, gap = read(schema, ["red", "blue", None]).codes[:, 0]
    assert len({red, blue, gap}) == 3
    codes = read(schema, pd.Categorical(["blue", " red", "RED", "NA", "green"])).codes[:, 0]
    assert_array_equal(codes, [blue, red, red, gap, -1])
    assert_array_equal(read(schema, [NAN]).codes, [[gap]])


def test_labels_that_look_the_same_are_the_same():
    schema = schema_of(["Bern", "São Paulo"] * 2)
    assert_array_equal(read(schema, ["Sa\u0303o Paulo", "São\u00a0Paulo"]).codes, [[1], [1]])


def test_many_gaps_do_not_make_words_look_like_numbers():
    values = pd.Series(["shed", "garage"] * 2 + [float("nan") for _ in range(50)], dtype=object)
    assert len(set(read(schema_of(values), values).codes[:, 0])) == 3


def test_postcodes_survive_losing_their_zeros():
    schema = schema_of(["02134", "10001"] * 2)
    assert_array_equal(read(schema, [10001, 2134, 2134.0]).codes[:, 0], [1, 0, 0])


def test_a_mask_of_categorical_features_is_not_read_as_positions():
    X = np.tile([[1.0], [2.0], [2.0]], 3)
    schema = fitted(X, [False, False, True])
    assert [column.kind for column in schema.columns] == ["number", "number", "category"]
    with pytest.raises(ValueError, match="mask of length 2"):
        fitted(X, np.array([False, True]))


def test_a_columns_name_is_not_a_target():
    with pytest.raises(ValueError, match=r"pass table\['price'\]"):
        target_array("price", "y", 5)


def test_recoded_category_is_reported():
    with pytest.warns(UserWarning, match="40 of 40 values in column 'x' were not seen"):
        read(schema_of(["male", "female"] * 20), [0, 1] * 20)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", [7] * 30, "constant"),
        ("x", [None] * 30, "constant"),
        ("x", ["a"] * 30, "constant"),
        ("x", [f"user{i}" for i in range(30)], "identifier"),
        ("PassengerId", range(30), "identifier"),
        ("Unnamed: 0", range(30), "identifier"),
        ("paid", range(30), "number"),
        ("price_index", range(30), "number"),
        ("shop_id", [1, 2, 3] * 10, "number"),
        ("x", pd.Categorical([1, 2, 3] * 10), "category"),
    ],
)
def test_column_kinds(name, values, kind):
    assert schema_of(values, name).columns[0].kind == kind


def test_columns_match_by_name():
    frame = pd.DataFrame({"age": [1, 2], "height": [3, 4]})
    schema = fitted(frame)
    assert_array_equal(schema.read(frame[["height", "age"]].assign(more="x")).numbers, frame)
    with pytest.raises(ValueError, match=r"lacks .*\['age'\].* Is ' Age' meant"):
        schema.read(frame.rename(columns={"age": " Age"}))
    with pytest.raises(ValueError, match=r"same name: \['age'\]"):
        schema.read(frame[["age", "age", "height"]])
    with pytest.warns(UserWarning, match="matched by position"):
        assert_array_equal(schema.read(frame.to_numpy()).numbers, frame)


def test_bad_tables():
    with pytest.raises(TypeError, match="Column 'x'"):
        schema_of([[1], [2]])
    with pytest.raises(ValueError, match="at least one row"):
        schema_of([])
    with pytest.raises(ValueError, match=r"categorical_features lists \['y'\]"):
        schema_of([1, 2], categorical=["y"])


def test_lists_and_masked_arrays():
    rows = [[1.5, "a"], [None, "b"], [2, "a"], [3, "b"]]
    table = fitted(rows).read(rows)
    assert_array_equal(
        np.hstack([table.numbers, table.codes]), [[1.5, 0], [NAN, 1], [2, 0], [3, 1]]
    )
    masked = np.ma.masked_equal([[1], [-999], [3]], -999)
    assert_array_equal(fitted(masked).read(masked).numbers[:, 0], [1, NAN, 3])


def test_polars_reads_like_pandas():
    pl = pytest.importorskip("polars")
    data = {
        "count": [1, None, 3, 4],
        "flag": [True, None, False, True],
        "text": ["a", None, "b", "a"],
        "level": ["hi", "lo", None, "hi"],
        "money": [Decimal("1.5"), None, Decimal("2.5"), Decimal("3.0")],
        "day": [dt.date(2024, 1, d) for d in (1, 2, 3)] + [None],
        "moment": [dt.datetime(2024, 1, 1, h, tzinfo=dt.UTC) for h in (1, 2, 3)] + [None],
        "wait": [dt.timedelta(hours=h) for h in (1, 2, 3)] + [None],
        "nothing": [None] * 4,
    }
    pandas = pd.DataFrame(data)
    polars = pl.DataFrame(data).with_columns(
        pl.col("level").cast(pl.Enum(["lo", "hi"])),
        pl.col("moment").dt.convert_time_zone("Asia/Tokyo"),
    )
    expected = fitted(pandas).read(pandas)
    assert expected.numbers.shape == (4, 18)
    in_utc = polars.with_columns(pl.col("moment").dt.convert_time_zone("UTC"))
    for fitted_on in pandas, in_utc:
        table = fitted(fitted_on).read(polars)
        assert_array_equal(table.numbers, expected.numbers)
        assert_array_equal(table.codes, expected.codes)
    with pytest.raises(TypeError, match="collect"):
        fitted(polars.lazy())
    with pytest.raises(TypeError, match="Column 'x' has the nested type"):
        fitted(pl.DataFrame({"x": [[1], [2]]}))


def test_gaps_in_arrow_categories_stay_gaps():
    pa = pytest.importorskip("pyarrow")
    values = pd.Categorical([5, None, 7, 5])
    schema, arrow = schema_of(values), pa.Table.from_pandas(pd.DataFrame({"x": values}))
    assert_array_equal(schema.read(arrow).codes, read(schema, values).codes)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.floats(), min_size=1, max_size=20))
def test_numbers_survive_being_written_as_text(values):
    assert_array_equal(read(schema_of([1, 2]), [repr(v) for v in values]).numbers[:, 0], values)


def test_a_wide_table_is_read_in_little_more_memory_than_the_result():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(5000, 40))).add_prefix("number ")
    labels = pd.DataFrame(rng.integers(5, size=(5000, 20))).astype("category").add_prefix("label ")
    X = numbers.join(labels)
    schema = fitted(X)
    tracemalloc.start()
    try:
        table = schema.read(X)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert table.codes.dtype == np.int32
    assert peak < 1.5 * (table.numbers.nbytes + table.codes.nbytes)
