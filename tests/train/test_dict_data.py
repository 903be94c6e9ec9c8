"""Dicts as people bring them give the bits of clean ones, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from module_helpers import Centre, Recommender, ratings, rows_of, table

import fastnn as nn

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")

X, y = ratings()
SIDE = pd.DataFrame(X["side"], columns=["a", "b"])
WEIGHTS = np.linspace(0, 2, 60)


class Formula(nn.Module):
    def __init__(self, formula):
        self.formula, self.table = formula, nn.Embedding(10, 1)

    def forward(self, x):
        return self.formula(x, lambda ids: self.table(ids)[:, 0])


def outcome(X, layer=Recommender, **options):
    model = nn.Sequential([layer()], seed=0)
    history = model.fit(X, y, loss="mse", epochs=2, batch_size=16, **options)
    return dict(history), model.predict(X), model.evaluate(X, y), model.forward(X)


FORMS = {
    "reversed": dict(reversed(X.items())),
    "lists": {key: part.tolist() for key, part in X.items()},
    "pandas": {
        "user": pd.Series(X["user"], range(60, 0, -1), "Int64"),
        "item": pd.Series(X["item"], dtype="category"),
        "side": SIDE,
    },
    "polars": {
        "user": pl.Series(X["user"]),
        "item": pl.Series(X["item"]),
        "side": pl.DataFrame(X["side"]),
    },
    "arrow": {
        "user": pa.array(X["user"]),
        "item": pa.chunked_array([X["item"]]),
        "side": pa.table(SIDE),
    },
    "types": {
        "user": X["user"].astype(">u8"),
        "item": X["item"].astype("f2"),
        "side": X["side"].astype(object),
    },
    "strides": {
        "user": X["user"].repeat(2)[::2],
        "item": X["item"][::-1].copy()[::-1],
        "side": np.asfortranarray(X["side"]),
    },
    "sparse": X | {"side": scipy.sparse.dok_matrix(X["side"])},
    "many": {f"spare {i}": y for i in range(40)} | X,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_bits(form):
    given, options = FORMS[form], dict(sample_weight=WEIGHTS, metrics=["r2"])
    for ours, clean in [
        ({"validation_split": 0.2},) * 2,
        ({"validation_data": (given, y)}, {"validation_data": (X, y)}),
    ]:
        np.testing.assert_equal(outcome(given, **options, **ours), outcome(X, **options, **clean))


def test_an_npz_file_is_a_dict(tmp_path):
    np.savez_compressed(tmp_path / "X.npz", **X)
    with np.load(tmp_path / "X.npz") as stored:
        np.testing.assert_equal(outcome(stored), outcome(X))


def test_keys_and_columns_are_matched_by_name():
    model = nn.Sequential([Recommender()], seed=0)
    model.fit(X, y, loss="mse")
    model.fit(X | {"side": SIDE}, y)
    other = {"title": ["a"], "side": SIDE[["b", "a"]], "item": X["item"], "user": X["user"]}
    np.testing.assert_array_equal(model.predict(other), model.predict(X))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_stands_for_the_dict_of_its_columns(library):
    def first_minus_last(parts):
        first, *_, last = parts.values()
        return first - last

    model = nn.Sequential(
        [Formula(lambda x, embed: embed(x["item"]) * first_minus_last(x))], seed=0
    )
    inputs, targets = {"user": X["user"], "item": X["item"]}, {"high": y + 1, "low": y / 2}
    model.fit(inputs, targets, loss=nn.RowLoss(lambda out, y: (out - first_minus_last(y)) ** 2))
    frame = library({"title": ["a"] * 60} | dict(reversed((inputs | targets).items())))
    expected = model.evaluate(inputs, targets)
    assert model.evaluate(frame, frame) == expected
    assert model.evaluate(frame, dict(reversed(targets.items()))) == expected


def test_a_table_in_place_of_a_dict_is_told_the_cure():
    with pytest.raises(IndexError, match="no part named 'user'.*give it as a dict"):
        outcome(pd.DataFrame({"user": X["user"], "item": X["item"]}))


def test_true_and_false_are_one_and_zero():
    flags = {"a": y > 0, "b": y > -0.5}
    numbers = {key: part.astype(int) for key, part in flags.items()}

    def layer():
        return Formula(lambda x, embed: embed(x["a"] + x["b"]) * (x["a"] | ~x["b"]))

    np.testing.assert_equal(outcome(flags, layer), outcome(numbers, layer))
    loss = nn.RowLoss(lambda out, y: y["a"] + y["b"] + 0 * out)
    model = nn.Sequential([Recommender()])
    both = model.fit(X, flags, loss=loss)["loss"][0], model.evaluate(X, flags)["loss"]
    assert both == pytest.approx([sum(numbers.values()).mean()] * 2)


def test_true_and_false_are_no_index():
    def layer():
        return Formula(lambda x, embed: embed(x["id"])[x["mask"]])

    with pytest.raises(TypeError, match="True and False cannot be an index"):
        outcome({"id": X["item"], "mask": y > 0}, layer)


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("in_dict", [True, False])
def test_true_and_false_are_no_index_outside_fit_either(in_dict, backend):
    def formula(x, embed):
        return embed(x["id"])[x["mask"]] if in_dict else embed(x[:, 0])[x[:, 0]]

    def inputs(mask):
        return {"id": X["item"], "mask": mask} if in_dict else mask[:, None]

    model = nn.Sequential([Formula(formula)], backend=backend)
    out = model.predict(inputs((y > 0).astype(int)))  # 0 and 1 are indices like any other
    for use in model.predict, model.forward, lambda x: model.evaluate(x, out, loss="mse"):
        with pytest.raises(TypeError, match="True and False cannot be an index"):
            use(inputs(y > 0))


@pytest.mark.parametrize(
    "given, message",
    [
        ({"user": X["user"], "side": X["side"]}, r"lacks \['item'\]"),
        (X["side"], "takes a dict of.*ndarray"),
        (X | {"item": X["item"][1:]}, "lengths differ.*'item': 59"),
        (X | {"item": X["item"][:, None]}, r"\['item'\] has rows of shape \(1,\)"),
        (X | {"item": np.where(np.arange(60) == 7, np.nan, 1)}, r"\['item'\] holds NaN at row 7"),
        (X | {"item": pd.Series([1] * 59 + [None], dtype="Int64")}, r"\['item'\].* row 59"),
        (X | {"item": pl.Series([1] * 59 + [None])}, r"\['item'\].* row 59"),
        (X | {"item": X["item"].astype(str)}, r"\['item'\] must hold numbers.*number them from 0"),
        (X | {"item": 3}, r"\['item'\] must hold a row for each"),
        (X | {"item": [{"id": 1}] * 60}, "list of records"),
        (X | {"item": {0: 1}}, "dicts of dicts"),
        (X | {"side": SIDE[["a"]]}, r"lacks columns.*\['b'\]"),
    ],
)
def test_bad_parts_are_named(given, message):
    model = nn.Sequential([Recommender()], seed=0)
    model.fit(X | {"side": SIDE}, y, loss="mse")
    for use in (
        model.predict,
        model.fit,
        lambda X_val, y: model.fit(X, y, validation_data=(X_val, y)),
    ):
        with pytest.raises(ValueError, match=message):
            use(given) if use == model.predict else use(given, y)
    assert model.steps == 2


@pytest.mark.parametrize("y_val, message", [({"b": y}, "y_val lacks"), (None, "y_val is of type")])
def test_validation_targets_are_checked_before_training(y_val, message):
    model, loss = nn.Sequential([Recommender()]), nn.RowLoss(lambda out, y: abs(out - y["a"]))
    with pytest.raises(ValueError, match=message):
        model.fit(X, {"a": y}, loss=loss, validation_data=(X, y_val))
    assert model.steps == 0


BIG = 2**24 + np.arange(60) % 10  # float32 holds only the even ones


@pytest.mark.parametrize("kind", [np.int64, np.uint64, np.float64])
@pytest.mark.parametrize(
    "formula",
    [
        lambda x, embed: embed(x["id"] % 10),
        lambda x, embed: embed(x["id"] - 2**24),
        lambda x, embed: embed(x["id"] == x["other"]),
    ],
)
def test_ids_are_never_rounded(formula, kind):
    given = {"id": BIG.astype(kind), "other": np.full(60, 2**24, kind)}
    model = nn.Sequential([Formula(formula)], seed=0)
    for use in (lambda: model.fit(given, y, loss="mse"), lambda: model.predict(given)):
        with pytest.raises(ValueError, match=r"X\['id'\] holds 16,777,225 and is used as ids"):
            use()
        model.build({"id": (), "other": ()})
    exact = nn.Sequential([Formula(formula)], seed=0, dtype="float64")
    expected = exact.predict(given), exact.layers[0].table.W[:, 0]
    np.testing.assert_array_equal(expected[0], formula(given, lambda i: expected[1][i.astype(int)]))


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_small_ids_are_not_crossed_into_rounded_ones(backend):
    layer = Formula(lambda x, embed: embed((x["a"] * 5000 + x["b"]) % 10))
    model, given = nn.Sequential([layer], backend=backend), {"a": [-3000, 3000], "b": [1, 3]}
    np.testing.assert_array_equal(model.predict(given), layer.table.W[[1, 3], 0])
    for use in (model.predict, lambda X: model.fit(X, [0, 0], loss="mse")):
        with pytest.raises(IndexError, match="remainder of 20000000, but float32"):
            use(given | {"a": [4000, 3000]})


def test_ids_in_y_are_never_rounded():
    loss = nn.RowLoss(lambda out, y: ((y[:, None] == y[None, :]) * out[None, :]).mean(axis=1))
    with pytest.raises(ValueError, match="y holds 16,777,225 and is used as ids"):
        nn.Sequential([Recommender()]).fit(X, BIG, loss=loss)


def test_large_amounts_beside_ids_are_rounded_like_any_number():
    def layer():
        return Formula(lambda x, embed: embed(x[:, 0]) * np.log(x[:, 1]) * (x[:, 1] != 0))

    given = np.column_stack([X["item"], BIG])
    np.testing.assert_equal(outcome(given, layer), outcome(given.astype(np.float32), layer))


def test_validation_split_and_metrics_take_dicts():
    seen = []

    def gap(y, out):
        seen.append(y["row"])
        return np.abs(out - y["rating"]).mean()

    model, targets = nn.Sequential([Recommender()], seed=0), {"rating": y, "row": np.arange(60)}
    loss = nn.RowLoss(lambda out, y: (out - y["rating"]) ** 2)
    options = dict(validation_split=0.25, sample_weight=WEIGHTS, metrics=[gap])
    history = model.fit(X, targets, loss=loss, **options)
    training, held_out = seen
    assert sorted([*training, *held_out]) == list(range(60)) and len(held_out) == 15
    errors = model.predict(rows_of(X, held_out)) - y[held_out]
    assert history["val_gap"][0] == pytest.approx(np.abs(errors).mean())
    assert history["val_loss"][0] == pytest.approx(np.average(errors**2, weights=WEIGHTS[held_out]))


def test_early_stopping_restores_declared_state_and_cuts_of_the_rate():
    def trained(epochs, *callbacks):
        model = nn.Sequential([nn.Dense(4), Centre(), nn.Dense(1)], seed=0)
        (X, y), cut = table(), nn.ReduceLROnPlateau(patience=1, factor=0.5)
        options = dict(validation_data=(X, -y), optimizer=nn.Adam(0.1), callbacks=[*callbacks, cut])
        return model, model.fit(X, y, loss="mse", epochs=epochs, **options)

    model, history = trained(9, nn.EarlyStopping(patience=3))
    best, last = trained(history.best_epoch)[0], trained(history.epochs)[0]
    np.testing.assert_array_equal(model.layers[1].mean, best.layers[1].mean)
    assert not np.any(model.layers[1].mean == last.layers[1].mean)
    assert model.learning_rate == best.learning_rate > last.learning_rate
