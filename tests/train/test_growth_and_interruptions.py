"""Models under Ctrl-C, at their limits, and in other libraries' hands."""

import copy
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from model_helpers import Scale, classifier, fitted, labelled, state
from numpy.testing import assert_array_equal
from safetensors import safe_open

import fastnn as nn

X, y = labelled()


def test_ctrl_c_at_any_line_of_a_step_by_hand_leaves_the_model_usable():
    model = classifier()

    def step():
        model.backward(model.forward(X, training=True))
        model.step("sgd")

    def is_interrupted_after(lines):
        def trace(frame, event, argument):
            nonlocal lines
            lines -= event == "line"
            if lines < 0:
                raise KeyboardInterrupt
            return trace if "fastnn" in frame.f_globals["__name__"] else None

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            step()
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(previous)

    step()
    lines = 0
    while is_interrupted_after(lines):
        step()
        lines += 1
    assert lines > 100 and fitted(X, y, model).history.epochs == 2


def test_classes_are_found_a_chunk_at_a_time():
    model = nn.Sequential([nn.Dense(5000)], seed=0).build((5,))
    rows = np.tile(X, (100, 1))
    tracemalloc.start()
    classes = model.predict_classes(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(classes, np.tile(model.predict(X).argmax(axis=1), 100))
    assert peak < len(rows) * 5000 * 4 / 3


def nested(depth):
    layer = nn.Dense(5, init="zeros")
    for _ in range(depth):
        layer = nn.Residual([layer, nn.Tanh()])
    return layer


def test_everything_works_up_to_the_deepest_nesting(tmp_path):
    model = fitted(X, y, nn.Sequential([nested(64)]))
    model.save(tmp_path / "model")
    for twin in (nn.load(tmp_path / "model"), copy.deepcopy(model), nn.Sequential(model.layers)):
        assert_array_equal(twin.predict(X), model.predict(X))
    assert repr(model).count("Residual") == 64 and model.trace(X, y).loss > 0
    with pytest.raises(ValueError, match="at most 64 deep"):
        nested(65)


def test_a_long_history_is_stored_outside_the_description(tmp_path):
    model = fitted(X, y)
    model.history["loss"] += [*np.random.default_rng(0).random(100_000).tolist(), float("inf")]
    model.history["counts"], model.history["mixed"] = list(range(999)), [1, 2.5] * 999
    model.save(tmp_path / "model")
    with safe_open(tmp_path / "model", "np") as file:
        assert len(file.metadata()["fastnn"]) < 20_000
    assert repr(dict(nn.load(tmp_path / "model").history)) == repr(dict(model.history))


def test_skops_stores_a_model():
    skops = pytest.importorskip("skops.io")
    model = fitted(X, y, classifier(Scale()))
    data = skops.dumps(model)
    twin = skops.loads(data, trusted=skops.get_untrusted_types(data=data))
    assert_array_equal(state(fitted(X, y, twin)), state(fitted(X, y, model)))


def frame(library, names, values):
    columns = dict(zip(names, values.T, strict=True))
    if library == "batch":
        return pytest.importorskip("pyarrow").record_batch(columns)
    module = pytest.importorskip(library)
    return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "batch"])
def test_columns_are_matched_by_name(library):
    rows, targets = frame(library, "abcde", X), frame(library, "uv", X[:, :2])
    turned = frame(library, "edcba", X[:, ::-1]), frame(library, "vu", X[:, 1::-1])
    model, plain = (nn.Sequential([nn.Dense(2)], seed=0) for _ in range(2))
    history = model.fit(rows, targets, loss="mse", validation_data=turned)
    assert history == plain.fit(X, X[:, :2], loss="mse", validation_data=(X, X[:, :2]))
    model = pickle.loads(pickle.dumps(model))
    assert model.fit(*turned) == plain.fit(X, X[:, :2])
    assert model.evaluate(*turned) == plain.evaluate(X, X[:, :2])
    wider = frame(library, "zabcde", np.column_stack([y, X]))
    for same in (turned[0], wider, X, frame(library, "01234", X)):
        assert_array_equal(model.predict(same), plain.predict(X))
    with pytest.raises(ValueError, match=r"lacks columns.*\['e'\].*to_numpy"):
        model.predict(frame(library, "abcdf", X))
    model.reset()
    model.fit(frame(library, "fghij", X), targets, loss="mse")


def test_numbered_or_repeated_columns_in_another_order_are_refused():
    pd = pytest.importorskip("pandas")
    for names in (range(5), list("aabcd")):
        rows = pd.DataFrame(X, columns=names)
        model = fitted(rows, pd.DataFrame({"label": y}))
        assert model.evaluate(rows, pd.DataFrame({"class": y})) == model.evaluate(X, y)
        with pytest.raises(ValueError, match="to_numpy"):
            model.predict(rows.iloc[:, ::-1])


def test_a_gap_in_an_arrow_dictionary_is_no_class():
    pa = pytest.importorskip("pyarrow")
    with pytest.raises(ValueError, match="y has missing values"):
        fitted(X, pa.chunked_array([pa.array([None, *y[1:].tolist()]).dictionary_encode()]))
