"""Files of every format version keep opening, and damaged files give a clean error."""

import copy
import json
import pickle
import tracemalloc
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from io_modules import CUSTOM, IDS, LABELS
from io_networks import Noisy
from safetensors import safe_open
from safetensors.numpy import load_file, save

import fastnn as nn
from fastnn.io._format import BUILT_IN

# Written once and never again: users have files like it. It has every layer of that time and a
# user's layer, and was trained for two epochs on X and y, in batches of four.
KEPT = Path(__file__).parents[1] / "data" / "format_1.safetensors"
X, y = np.sin(np.arange(12 * 6 * 6 * 2) ** 2).reshape(12, 6, 6, 2), np.arange(12) % 3
# Recorded from the model that wrote it, which went on training without stopping.
FIRST_ROW = [-0.12132086366197141, -0.3830880812860339, 0.7044642647666207]
NEXT_LOSSES = [1.1881484516538239, 1.2244286187849358]

ARRAYS = load_file(KEPT)
with safe_open(KEPT, "np") as kept:
    DESCRIPTION = kept.metadata()["fastnn"]

# Likewise for version 2: the later layers, users' modules and a shared layer, on IDS and LABELS.
MODULES = KEPT.with_name("format_2.safetensors")
MODULES_FIRST_ROW = [0.06977575815760566, -0.2392779350364359, -0.0162293397136224]
MODULES_NEXT_LOSSES = [1.1119670987204955, 1.1448279558898682]
with safe_open(MODULES, "np") as kept:
    MODULES_DESCRIPTION = kept.metadata()["fastnn"]
WITH_MODULES = {"arrays": load_file(MODULES), "text": MODULES_DESCRIPTION}

quick = settings(max_examples=200)


def from_old_pickle():
    restore = pickle.loads(b"cfastnn.io._pickling\nrestore\n.")  # as every pickle names it
    return restore(KEPT.read_bytes(), {"Noisy": Noisy})


@pytest.mark.parametrize("read", [lambda: nn.load(KEPT, custom=[Noisy]), from_old_pickle])
def test_version_1_opens_whole_and_resumes(read):
    model = read()
    assert (model.seed, model.steps, model.dtype, model.history.epochs) == (7, 6, "float64", 2)
    assert model.optimizer == nn.Adam(nn.CosineDecay(0.02, 20, warmup=2), weight_decay=0.01)
    assert (model.loss, model.regularizer) == (nn.CrossEntropy(label_smoothing=0.1), nn.L2(0.5))
    assert list(model.evaluate(X, y)) == ["loss", "accuracy"]
    np.testing.assert_allclose(model.predict(X)[0], FIRST_ROW, rtol=1e-9)
    history = model.fit(X, y, epochs=2, batch_size=4)
    np.testing.assert_allclose(history["loss"], NEXT_LOSSES, rtol=1e-8)


def test_modules_open_whole_and_resume():
    model = nn.load(MODULES, custom=CUSTOM)
    assert model.layers[-2].layer is model.layers[-1]
    np.testing.assert_allclose(model.predict(IDS)[0], MODULES_FIRST_ROW, rtol=1e-9)
    history = model.fit(IDS, LABELS, epochs=2, batch_size=4)
    np.testing.assert_allclose(history["loss"], MODULES_NEXT_LOSSES, rtol=1e-8)


def test_the_kept_file_has_every_layer():
    layers = [name for name, kind in BUILT_IN.items() if issubclass(kind, nn.Layer)]
    assert len(layers) > 15
    with safe_open(KEPT.with_name("format_2_table.safetensors"), "np") as table:
        kept = DESCRIPTION + MODULES_DESCRIPTION + table.metadata()["fastnn"]
    assert [name for name in layers if f'"class": "{name}"' not in kept] == []


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Loads bytes, and fails the test if that takes much more memory than the file."""
    path = tmp_path_factory.mktemp("mutated") / "model.safetensors"
    (
        nn.load(KEPT, custom=CUSTOM),
        nn.load(MODULES, custom=CUSTOM),
    )  # imports are not what is measured

    def load(data):
        path.write_bytes(data)
        tracemalloc.start()
        try:
            return nn.load(path, custom=CUSTOM)
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < 2e6

    return load


def edited(keys=(), value=None, arrays=ARRAYS, signed=False, text=DESCRIPTION):
    """The kept file with one entry replaced, or removed if `value` is `...`."""
    description = json.loads(text)
    if keys and value is ...:
        del reduce(getitem, keys[:-1], description)[keys[-1]]
    elif keys:
        reduce(getitem, keys[:-1], description)[keys[-1]] = value
    if not signed:  # or the checksum would catch everything
        description.pop("checksum", None)
    return save(arrays, {"fastnn": json.dumps(description)})


def with_array(name, array, **options):
    arrays = {key: value for key, value in (ARRAYS | {name: array}).items() if value is not None}
    return edited(arrays=arrays, **options)


W, VARIANCE = "layers.0.W", "layers.1.running_var"
BAD_FILES = {
    "empty": (b"", "not a fastnn model"),
    "truncated": (KEPT.read_bytes()[:-1], "only part of one"),
    "a pickle": (pickle.dumps(list(range(99))), "not a fastnn model"),
    "foreign": (save(ARRAYS, {"format": "pt"}), "safetensors file, but not a fastnn model"),
    "deep": (save({}, {"fastnn": "[" * 100_000}), "damaged"),
    "newer": (edited(["format_version"], 3), "newer format version 3.*upgrade"),
    "no seed": (edited(["seed"], None), "seed must be a whole number"),
    "huge layer": (edited(["layers", -1, "settings", "units"], 10**9), "gives shape"),
    "huge input": (edited(["input_shape"], [6, 6, 10**9]), "weights of .* are for inputs of shape"),
    "many moments": (edited(["moments"], 10**9), "its optimizer keeps 2"),
    "endless schedule": (
        edited(["optimizer", "settings", "lr", "settings", "steps"], 10**400),
        "too large",
    ),
    "code": (edited(["loss"], {"class": "os.system", "settings": {}}), "does not have"),
    "unknown layer": (edited(["layers", 2, "class"], "Adam"), "no layer of this fastnn"),
    "lost setting": (edited(["layers", 0, "settings", "filters"], ...), "0 lacks 'filters'"),
    "lost array": (with_array(W, None), "layers.0.W is missing"),
    "spare array": (with_array("spare", np.ones(1)), "spare belongs to no layer"),
    "wrong shape": (with_array(W, np.ones(3)), r"has shape \(3,\)"),
    "wrong type": (with_array(W, ARRAYS[W].astype("f4")), "holds float32, not float64"),
    "NaN": (with_array(W, ARRAYS[W] * np.nan), "holds NaN"),
    "negative variance": (with_array(VARIANCE, -ARRAYS[VARIANCE]), "negative variance"),
    "changed weights": (with_array(W, ARRAYS[W] * 2, signed=True), "checksum"),
    "listed twice": (edited(["layers", 2], {"same": "layers.0"}, **WITH_MODULES), "listed twice"),
    "loose sublayer": (
        edited(["layers", 2, "attributes", "key"], ..., **WITH_MODULES),
        "do not hold the sublayers",
    ),
    "replaced method": (
        edited(["layers", 2, "attributes", "forward"], {"library": "tanh"}, **WITH_MODULES),
        "reserved name 'forward'",
    ),
    "changed setting": (edited(["seed"], 8, signed=True), "checksum"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_says_what_is_wrong(name, load):
    data, message = BAD_FILES[name]
    with pytest.raises(ValueError, match=message):
        load(data)


def test_a_file_edited_on_purpose_opens_without_its_checksum(load):
    np.testing.assert_array_equal(load(with_array(W, ARRAYS[W] * 2)).layers[0].W, ARRAYS[W] * 2)


def test_a_missing_setting_takes_its_default(load):
    model = load(edited(["layers", 1, "settings", "padding"], ..., **WITH_MODULES))
    assert model.layers[1].padding == "same"
    model = load(edited(["optimizer", "settings", "weight_decay"], ...))
    assert model.optimizer.weight_decay == 0


def test_the_shapes_of_long_sequences_are_checked_at_first_use(load, tmp_path):
    nn.Sequential([nn.LSTM(2)]).build((300, 1)).save(path := tmp_path / "long.safetensors")
    with safe_open(path, "np") as file:
        long = {"arrays": load_file(path), "text": file.metadata()["fastnn"]}
    assert load(edited(["input_shape"], [10**9, 1], **long)).input_shape == (10**9, 1)
    model = load(edited(["output_shape"], [50], **long))
    for twin in copy.deepcopy(model), model:
        with pytest.raises(ValueError, match=r"damaged: its layers give shape \(2,\)"):
            twin.fit(np.ones((2, 300, 1)), [0, 49], loss="cross_entropy")


@quick
@given(st.integers(0, KEPT.stat().st_size - 1), st.integers(0, 2), st.binary(max_size=2))
def test_changed_bytes_give_an_error_or_the_same_model(load, start, removed, inserted):
    data = KEPT.read_bytes()
    try:
        model = load(data[:start] + inserted + data[start + removed :])
    except ValueError as error:
        assert "model.safetensors" in str(error)
    else:
        np.testing.assert_allclose(model.predict(X)[0], FIRST_ROW, rtol=1e-9)


def entries(data, keys=()):
    """The keys that lead to each entry of a description, with the entry."""
    items = data.items() if isinstance(data, dict) else enumerate(data)
    for key, value in items:
        yield (*keys, key), value
        if isinstance(value, dict | list):
            yield from entries(value, (*keys, key))


PLACES, PARTS = zip(*entries(json.loads(DESCRIPTION)), strict=True)
REPLACEMENTS = st.one_of(
    st.sampled_from([..., None, True, "", [], {}, -1, 0, 1, 2, 0.5, 10**4, 10**9, 2**63, 10**400]),
    st.floats(),
    st.sampled_from(PARTS),
    st.sampled_from(list(BUILT_IN)),
)


@quick
@given(st.sampled_from(PLACES), REPLACEMENTS)
def test_a_changed_description_gives_an_error_or_a_working_model(load, keys, value):
    try:
        model = load(edited(keys, value))
    except ValueError as error:
        assert "model.safetensors" in str(error)
        return
    assert model.predict(X).shape == (len(X), 3)
    if "attributes" in keys:  # only the user's class knows what these mean
        return
    steps = model.steps
    try:
        model.fit(X, y, loss="cross_entropy")
    except nn.DivergenceError:  # a rate of 1e300 is a valid setting
        return
    assert model.steps == steps + 1


@settings(max_examples=60)
@given(
    st.sampled_from([keys for keys, _ in entries(json.loads(MODULES_DESCRIPTION))]), REPLACEMENTS
)
def test_changed_modules_give_an_error_or_a_working_model(load, keys, value):
    try:
        model = load(edited(keys, value, **WITH_MODULES))
    except ValueError as error:
        assert "model.safetensors" in str(error)
    else:
        assert model.predict(IDS).shape == (len(IDS), 3)
