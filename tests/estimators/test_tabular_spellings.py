"""Numbers, dates and times in text read as the clean column does, and codes stay labels."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from table_helpers import kind_of, read, schema_of

from fastnn import TabularRegressor

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
AMOUNTS = (RNG.lognormal(7, 3, 100) * RNG.choice([1, 1, -1], 100)).round(2)
WHOLE = RNG.lognormal(7.5, 1.5, 100).round().clip(1, 999_999)
MOMENTS = pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(10**8, size=100), unit="s")


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


def indian(x):
    whole, cents = f"{abs(x):.2f}".split(".")
    pairs = [whole[max(end - 2, 0) : end] for end in range(len(whole) - 3, 0, -2)]
    return "-" * int(x < 0) + "₹" + ",".join([*pairs[::-1], whole[-3:]]) + "." + cents


def assert_reads_as(texts, clean):
    """In training, one row at a time, and when a later table is clean."""
    schema, expected = schema_of(texts), read(schema_of(clean), clean)
    for later in texts, clean, [str(value) for value in clean]:
        table = read(schema, later)
        assert_allclose(table.numbers, expected.numbers, rtol=1e-12)
        assert_array_equal(table.codes, expected.codes)
    for row in range(3):
        assert_allclose(read(schema, [texts[row]]).numbers[0], expected.numbers[row], rtol=1e-12)


@pytest.mark.parametrize(
    "spell",
    [
        *(form.format for form in ["{:,.2f}", "${:,.2f}", "{:+.2f} km/h", "{}%", "USD {:.2f}"]),
        *(form.format for form in ["{} m²", "{}°C", "{}kg", "Rs. {:,}", "{} sq ft", "${}/hr"]),
        *(form.format for form in ["{} L/100km", "{} per month", "{} out of 5"]),
        lambda x: european(f"{x}"),
        lambda x: european(f"{x:,.2f} €"),
        lambda x: european(f"R$ {x:,.2f}"),
        lambda x: european(f"{x:.12E}"),
        lambda x: european(f"{x:,.2f}").replace(".", "\N{NARROW NO-BREAK SPACE}"),
        lambda x: f"CHF {x:,.2f}".replace(",", "\u2019"),
        lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
        lambda x: f"$ ({-x:,.2f})" if x < 0 else f"$ {x:,.2f}",
        lambda x: f"-£{-x}" if x < 0 else f"£{x}",
        lambda x: f"{-x}-" if x < 0 else f"{x}",
        lambda x: f"{x}".replace("-", "\N{MINUS SIGN}"),
        indian,
        *(form.format for form in ["R {:,.2f}", "S/. {:.2f}", '="{:.2f}"', "{:.2f} (est.)"]),
        lambda x: f"-R{-x:.2f}" if x < 0 else f"R{x:.2f}",
    ],
)
def test_amounts(spell):
    assert_reads_as([spell(x) for x in AMOUNTS], AMOUNTS)


@pytest.mark.parametrize(
    ("spell", "clean"),
    [
        ("{:,.0f}".format, WHOLE),
        ("{:,.0f}".format, WHOLE % 90_000 + 1000),  # every cell has one comma
        (lambda x: european(f"{x:,.0f}"), WHOLE),
        (lambda x: european(f"kr {x:,.0f}.-"), WHOLE),
        (lambda x: european(f"{x:.3f}"), WHOLE / 1000),  # 0,512 shows the decimal comma
        ("{:.3f}".format, WHOLE / 1000 + 1),
        ("{:.3f} kg".format, WHOLE / 1000 + 1),
        (lambda x: f"{x:.0f} year" + "s" * int(x != 1), np.arange(100.0) % 4),
    ],
)
def test_marks_before_three_digits_and_plurals(spell, clean):
    assert_reads_as([spell(x) for x in clean], clean)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=2, max_size=20, unique=True),
    st.sampled_from([",.", ".,", " ,", "'.", " ."]),
    st.sampled_from(["{}", "€{}", "{} €", "{} kWh"]),
)
def test_any_cents_in_any_spelling(cents, marks, form):
    spell = str.maketrans(",.", marks)
    texts = [form.format(f"{c / 100:,.2f}".translate(spell)) for c in cents]
    assert_array_equal(read(schema_of(texts), texts).numbers[:, 0], np.array(cents) / 100)


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#NAME?", "#N/A", "#WERT!", "####", "—"])
def test_a_spreadsheets_error_is_a_gap(error):
    for schema in schema_of(["1", error, "3"]), schema_of([1, 2]):
        assert_array_equal(read(schema, ["1", error]).numbers[:, 0], [1, np.nan])


@pytest.mark.parametrize("stray", ["about 40", "<0.5", "1.2.3", "2024-01-31", "ann@example.org"])
@pytest.mark.parametrize("form", ["{}", "${:,.2f}"])
def test_a_stray_cell_in_training_is_a_gap(stray, form):
    texts = [*map(form.format, AMOUNTS), stray]
    with pytest.warns(UserWarning, match="read as missing"):
        schema = schema_of(texts)
    assert_array_equal(read(schema, texts).numbers[:, 0], [*AMOUNTS, np.nan])


@pytest.mark.parametrize(
    ("usual", "odd", "times"),
    [
        ("{} kg", "500 g", 1),
        ("{:.0f}kg", "500g", 80),
        ("${}", "€5", 1),
        ("${}", "$1.2M", 1),
        ("{}", "12%", 1),
        ("{} crates", "3 pallets", 1),
        ("{} km/h", "12.5 knots", 80),
    ],
)
def test_another_unit_is_an_error(usual, odd, times):
    texts = list(map(usual.format, AMOUNTS))
    with pytest.raises(ValueError, match="Column 'x'.*row 100.*unit"):
        schema_of(texts + [odd] * times)
    with pytest.raises(ValueError, match="Column 'x'.*row 1.*unit"):
        read(schema_of(texts), [texts[0], odd])


@pytest.mark.parametrize(
    "texts",
    [["1,125", "2,375", "3"], ["1,234", "1.234"], ["1,5", "2.5", "1,250"], ["950", "1.2k", "3k"]],
)
def test_numbers_that_need_a_guess_are_an_error(texts):
    with pytest.raises(ValueError, match="Column 'x' cannot be read without guessing"):
        schema_of(texts)


@pytest.mark.parametrize(
    ("texts", "later"),
    [
        ([f"{i}%" for i in range(100)], np.arange(10, 30) / 100),
        ([f"{i},250" for i in range(1, 40)], [3.25]),
        ([f"{i}.250 €" for i in range(1, 40)], ["3250"]),
        ([f"{i}:30" for i in range(3, 9)], pd.to_timedelta([210], unit="s")),
    ],
)
def test_a_later_table_on_another_scale_is_an_error(texts, later):
    with pytest.raises(ValueError, match="Column 'x' seems to be on another scale"):
        read(schema_of(texts), later)


def test_small_percentages_are_not_taken_for_fractions():
    schema = schema_of([f"{i}%" for i in range(100)])
    assert_array_equal(read(schema, [0.5]).numbers, [[0.5]])
    assert_allclose(read(schema, [f"0.{i}%" for i in range(10)]).numbers[:, 0], np.arange(10) / 10)


def test_a_few_amounts_may_later_be_joined_by_a_word():
    schema = schema_of(["1 bedroom", "2 bedrooms"] * 5)
    assert_array_equal(read(schema, ["3 bedrooms", "studio"]).numbers[:, 0], [3, np.nan])


PAIRS = RNG.integers(1, 40, size=(150, 2)).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        ["3.8", "3.9", "3.10", "3.11"],
        ["1A", "2A", "3A"],
        ["1st", "2nd", "3rd"],
        ["2-Oct", "3-Oct"],
        ["1.2.10", "1.2.11", "1.3.12"],
        ["500 g", "1 kg", "2 kg"],
        ["< 1 year", "1 year", "2 years", "10+ years"],
        ["May", "June", "Mon", "Sep-22"],
        ["1", "2", "3", "more"],
        [f"{a}{'ABCDGM'[b % 6]}" for a, b in PAIRS],
        [f"{a}{['', '', '', '', 'a', 'b'][b % 6]}" for a, b in PAIRS],
        [f"{a}-{b}" for a, b in PAIRS],
        [f"{a}/{b}" for a, b in PAIRS],
        [f"{a % 4}.{b % 12}.{a}" for a, b in PAIRS],
        [f"{a + 10}-{b + 10}-{a + b + 10}" for a, b in PAIRS],
        [f"{a}-{a + b} kg" for a, b in PAIRS],
        [f"192.168.{a}.{b}" for a, b in PAIRS],
        [f"192.168.{a + 100}.{b + 100}" for a, b in PAIRS],
        [f"(555) {a + 100}-{b + 1000}" for a, b in PAIRS],
        [f"612 {a + 100} {b + 100}" for a, b in PAIRS],
        [f"+4791{a + 100}{b + 100}" for a, b in PAIRS],
        [f"{a} {['Main', 'High', 'Mill'][b % 3]}" for a, b in PAIRS],
        [f"{a} May Street" for a, _ in PAIRS],
        [f"{1990 + a}-{(91 + a) % 100:02}" for a, _ in PAIRS],
        *(
            [form.format(a) for a, _ in PAIRS]
            for form in ["shop {}", "T{}", "RS-{}", "#{}", "v1.{}"]
        ),
    ],
    ids=lambda labels: labels[0],
)
def test_codes_stay_labels(labels):
    codes = read(schema_of(labels * 3), labels).codes
    assert codes.shape[1] == 1 and len(np.unique(codes)) == len(set(labels))


def test_many_strays_leave_amounts_as_numbers_and_whole_numbers_as_codes():
    strays = [f"see note {i}" for i in range(12)]
    with pytest.warns(UserWarning, match="read as missing"):
        assert kind_of([*map(str, AMOUNTS), *strays] * 2) == "number"
    with pytest.warns(UserWarning, match="taken as categories"):
        assert kind_of([*map(str, range(100)), *strays] * 2) == "category"
    with pytest.warns(UserWarning, match="'207b'.* missing"):
        assert kind_of([*map(str, range(100)), "207b"]) == "number"


def test_the_target_tells_worded_amounts_from_tickets():
    texts = [f"Ft {x:,.0f}" for x in WHOLE]
    later = read(schema_of(texts, y=np.log(WHOLE)), [*texts, "none given"])
    assert_array_equal(later.numbers[:, 0], [*WHOLE, np.nan])

    rng = np.random.default_rng(0)
    count, shuffled, noise = np.arange(200), rng.permutation(200), rng.normal(size=200)
    tickets, copies = np.array([f"T{i}" for i in count]), np.repeat(shuffled, 1 + 8 * (count < 20))
    assert kind_of(tickets[shuffled], y=noise) == "identifier"
    assert kind_of(tickets, y=count + 20 * noise) == "identifier"
    assert kind_of(tickets[shuffled], y=np.sort(noise)[shuffled]) == "identifier"
    assert kind_of(tickets[copies], y=noise[copies]) == "category"


def test_worded_values_that_often_recur_stay_labels():
    assert kind_of([f"v2.{i}" for i in range(10, 100)] * 6) == "category"


def test_numbers_that_matter_are_not_left_out_in_silence():
    with pytest.warns(UserWarning, match="target follows the numbers in column 'x'"):
        schema_of([f"{x:.0f}-{2 * x:.0f}" for x in WHOLE], y=WHOLE)


def test_a_zero_in_front_of_one_amount_is_no_postcode():
    assert kind_of(["05", *(f"{i}.5" for i in range(30))]) == "number"


@pytest.mark.parametrize(
    ("form", "unit"),
    [
        *((form, "D") for form in ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%m/%d/%y"]),
        *((form, "D") for form in ["%y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d-%b-%y", "%d%b%Y"]),
        *((form, "D") for form in ["%B %d, %Y", "%A, %d %B %Y", "%a %d/%m/%Y", "%dth of %B %Y"]),
        *((form, "s") for form in ["%a %b %d %H:%M:%S %Y", "%m/%d/%Y %I:%M:%S %p"]),
        *((form, "s") for form in ["%d/%b/%Y:%H:%M:%S", "%Y%m%dT%H%M%S", "%Y-%m-%d %I:%M:%S %p"]),
        *((form, "min") for form in ["%d.%m.%Y, %H:%M", "%b %d, %Y at %I:%M%p"]),
        *((form, "M") for form in ["%Y-%m", "%m/%Y", "%B %Y", "%Y %b", "%b-%y"]),
        *((form, "s") for form in ["%Y%m%d_%H%M%S", "%Y-%m-%d_%H-%M-%S", "%Y:%m:%d %H:%M:%S"]),
        *((form, "min") for form in ["%d.%m.%Y %H.%M", "%d.%m.%Y, %H:%M Uhr", "%d/%m/%Y %Hh%M"]),
        ("%G-W%V", "W"),
        ("%H:%M %d/%m/%Y", "min"),
        ("%Y年%m月%d日", "D"),
        ("%b %d %Y %I %p", "h"),
    ],
)
def test_dates(form, unit):
    clean = MOMENTS.to_period(unit).to_timestamp()
    assert_reads_as(clean.strftime(form), clean)


@pytest.mark.parametrize(
    "form",
    [
        "%a, %d %b %Y %H:%M:%S %z",
        "%a %b %d %H:%M:%S %Z %Y",
        "%Y-%m-%d %H:%M:%S %Z",
        "%Y-%m-%dT%H:%M:%S%z[America/New_York]",
        "%a %b %d %Y %H:%M:%S GMT%z (Eastern Time)",
    ],
)
def test_dates_with_offsets(form):
    clean = MOMENTS.tz_localize("UTC").tz_convert("America/New_York")
    assert_reads_as(clean.strftime(form), clean)


@pytest.mark.parametrize("form", ["%YQ%q", "%Y Q%q", "Q%q %Y"])
def test_quarters(form):
    quarters = MOMENTS.to_period("Q")
    assert_reads_as(quarters.strftime(form), quarters.to_timestamp())


def test_dates_with_no_zeros_in_front():
    days = MOMENTS.normalize()
    assert_reads_as([f"{day.day}.{day.month}.{day:%y}" for day in days], days)


def test_two_digit_years_stay_in_one_run():
    born = pd.date_range("1931-01-13", "2004-12-31", periods=100).normalize()
    assert_reads_as(born.strftime("%d/%m/%y"), born)
    assert_reads_as(born.strftime("%d-%b-%y"), born)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["01/02/2024", "03/04/2024", "11/09/2022"], "cannot be told apart"),
        (["13/02/2024", "02/13/2024"], "same order"),
        (["2024-01-31", "2024-01-31 09:00Z"], "with and without a time zone"),
        ([f"{d}. {m} 2024" for d in range(1, 20) for m in ("März", "April", "Mai")], "English"),
    ],
)
def test_dates_that_need_a_guess_are_an_error(texts, cause):
    with pytest.raises(ValueError, match=f"Column 'x'.*{cause}.*2024-01-31"):
        schema_of(texts)


def test_the_order_of_day_and_month_is_settled_in_training():
    schema = schema_of(["13/02/2024", "01/03/2024"])
    assert_array_equal(read(schema, ["01/02/2024"]).numbers, read(schema, ["2024-02-01"]).numbers)
    with pytest.raises(ValueError, match="'02/13/2024' in row 1"):
        read(schema, ["01/02/2024", "02/13/2024"])


def test_the_calendar_by_hand():
    days = ["2024-02-01", "2024-02-29", "1969-12-31 23:00", None]
    in_month = read(schema_of(days), days).numbers[:, 5:]
    assert_array_equal(in_month, [[0, 29], [28, 1], [30, 1], [np.nan] * 2])


def at_eight(start, end):
    return (pd.date_range(start, end) + pd.Timedelta(hours=8)).tz_localize("Europe/Oslo")


@pytest.mark.parametrize(
    ("trained_as", "until", "later_as"),
    [
        ("dtype", "2023-02-28", "dtype"),
        ("dtype", "2023-02-28", "utc"),
        ("dtype", "2023-02-28", "text"),
        ("text", "2023-02-28", "text"),
        ("text", "2023-02-28", "dtype"),
        ("text", "2023-12-31", "utc"),
    ],
)
def test_local_time_survives_the_change_of_clocks(trained_as, until, later_as):
    forms = {
        "dtype": lambda t: t,
        "utc": lambda t: t.tz_convert("UTC"),
        "text": lambda t: t.map(str),
    }
    schema = schema_of(forms[trained_as](at_eight("2023-01-01", until)))
    table = read(schema, forms[later_as](at_eight("2024-03-01", "2024-11-30")))
    assert_allclose(table.numbers[:, 3], np.sin(2 * np.pi / 3))


@pytest.mark.parametrize(
    ("zone", "form", "end"),
    [
        ("UTC", "%Y-%m-%dT%H:%MZ", "2023-02-28"),
        ("UTC", "%Y-%m-%d %H:%M%z", "2023-12-31"),
        ("Europe/London", "%Y-%m-%d %H:%M%z", "2023-12-31"),
    ],
)
def test_the_same_instants_in_another_zone_read_the_same(zone, form, end):
    times = pd.date_range("2023-01-01", end, freq="29h", tz=zone)
    schema = schema_of(times.strftime(form))
    expected = read(schema, times.strftime(form)).numbers
    for other in "UTC", "Asia/Kolkata", "Europe/Oslo" if zone == "UTC" else zone:
        assert_array_equal(read(schema, times.tz_convert(other)).numbers, expected)


def test_rows_from_several_places_keep_their_own_clocks():
    texts = [f"2024-01-31T06:00{offset}" for offset in ("+01:00", "-05:00", "+09:00")]
    assert_allclose(read(schema_of(texts), texts).numbers[:, 3], 1)
    with pytest.raises(ValueError, match="Column 'x'.*several places"):
        read(schema_of(texts), pd.to_datetime(texts, utc=True))


@pytest.mark.parametrize("form", ["%H:%M", "%H:%M:%S", "%I:%M %p"])
def test_clock_times(form):
    minutes = MOMENTS.floor("min")
    assert_reads_as(minutes.strftime(form), minutes.time)


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda t: str(t.to_pytimedelta()),
        lambda t: t.isoformat(),
        lambda t: "{}:{:02}:{:02}".format(t.days * 24 + t.seconds // 3600, *t.components[2:4]),
        lambda t: "{}d {}h {}m {}s".format(*t.components).removeprefix("0d ").removeprefix("0h "),
    ],
)
def test_durations(spell):
    clean = pd.to_timedelta(WHOLE * 7, unit="s")
    assert_reads_as([spell(t) for t in clean], clean)


def test_minutes_and_seconds():
    texts = ["59:30", "1:02:10", "1:23.5"]
    clean = [dt.timedelta(seconds=seconds) for seconds in (3570, 3730, 83.5)]
    assert_reads_as(texts, clean)


def test_a_model_learns_the_first_days_of_the_month():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.permutation(1200), unit="D")
    X, y = pd.DataFrame({"day": days.strftime("%d/%m/%Y")}), 1.0 * (days.day <= 5)
    model = TabularRegressor(n_estimators=1, random_state=0).fit(X[:900], y[:900])
    assert model.score(X[900:], y[900:]) > 0.85
