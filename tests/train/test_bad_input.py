"""Bad data and impossible settings are refused by name, and cost the model nothing."""

import copy

import numpy as np
import pytest
from model_helpers import classifier, fitted, labelled, state
from numpy.testing import assert_array_equal
from scipy import sparse

import fastnn as nn

X, y = labelled()


def but(array, where, value, dtype=float):
    array = array.astype(dtype)
    array[where] = value
    return array


def damaged():
    matrix = sparse.csr_array(X)
    matrix.indices[3] = 99
    return matrix


BAD_X = {
    "NaN at row 7, column 2": but(X, (7, 2), np.nan),
    "NaN at row 59, column 4": but(X, (59, 4), np.nan, np.float32),
    "NaN at row 1, column 0": but(X, (1, 0), None, object),
    "NaN at row 3, column 3": sparse.csr_array(but(X, (3, 3), np.nan)),
    "infinity at row 0, column 1": but(X, (0, 1), -np.inf),
    "too large for float32": but(X, (0, 0), 1e300),
    "'n/a' at row 2, column 1": but(X, (2, 1), "n/a", object),
    "4 columns, but the model expects 5": X[:, :4],
    r"rows of shape \(5, 1\)": X[..., None],
    r"reshape\(1, -1\)": X[0],
    "is empty": X[:0],
    "same length": [[1, 2], [3]],
    "real numbers, not complex": X + 1j,
    "real numbers, not datetime": np.zeros((60, 5), "M8[s]"),
    "masked values": np.ma.masked_greater(X, 1),
    "a row for each sample": None,
    "damaged": damaged(),
    "the limit is 2,147,483,647": np.broadcast_to(X[0], (2**31, 5)),
}
BAD_FITS = {message: {"X": value} for message, value in BAD_X.items()} | {
    "y has 59 rows": {"y": y[:-1]},
    "3 at row 4.*from 0 to 2": {"y": but(y, 4, 3, int)},
    "-1 at row 5": {"y": but(y, 5, -1, int)},
    "0.5 at row 6.*whole numbers": {"y": but(y, 6, 0.5)},
    "y holds NaN at row 8": {"y": but(y, 8, np.nan)},
    "y must hold numbers.*MLPClassifier": {"y": np.array(["a", "b", "c"])[y]},
    "sums to 3": {"y": np.ones((60, 3))},
    "3 outputs and mse needs a target for each": {"loss": "mse"},
    "from 0 to 1 for binary": {"loss": "binary_cross_entropy", "y": 2 * np.eye(3)[y]},
    "from 0 to inf for poisson": {"loss": "poisson", "y": -np.eye(3)[y]},
    "loss must be one of": {"loss": "crossentropy"},
    "optimizer must be": {"optimizer": nn.Adam},
    "regularizer must be": {"regularizer": 0.1},
    "epochs must be at least 1": {"epochs": 0},
    "batch_size must be a whole number": {"batch_size": 0.5},
    "batch of one row": {"batch_size": 1},
    "shuffle must be True or False": {"shuffle": "no"},
    "sample_weight holds -1 at row 0": {"sample_weight": but(y, 0, -1)},
    "sample_weight has 5 rows": {"sample_weight": np.ones(5)},
    "sample_weight is zero": {"sample_weight": np.zeros(60)},
    "one number a row": {"sample_weight": X},
    "a metric must be": {"metrics": ["f1"]},
    "metric r2 needs a target": {"metrics": ["r2"]},
    "'accuracy' is taken": {"metrics": ["accuracy", "accuracy"]},
    "names clash": {"metrics": {"val_loss": "accuracy"}, "validation_split": 0.2},
    "not both": {"validation_data": (X, y), "validation_split": 0.1},
    "validation_split must be": {"validation_split": 1},
    "validation_data must be": {"validation_data": X},
    "X_val has 2 columns": {"validation_data": (X[:, :2], y)},
    "X_val holds NaN": {"validation_data": (but(X, 3, np.nan), y)},
    "y_val holds 3": {"validation_data": (X, y + 1)},
    "is not a Callback": {"callbacks": [print]},
    "give fit validation_data": {"callbacks": [nn.EarlyStopping()]},
    "which way 'max' improves": {"metrics": [max], "callbacks": nn.EarlyStopping(monitor="max")},
}


@pytest.mark.parametrize("message", BAD_FITS)
def test_a_refused_fit_leaves_weights_moments_and_settings_alone(message):
    model = fitted(X, y)
    twin = copy.deepcopy(model)
    arguments = {"X": X, "y": y, "optimizer": nn.RMSprop(), "regularizer": nn.L2(1)}
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(**arguments | BAD_FITS[message])
    assert model.history == twin.history
    assert_array_equal(state(fitted(X, y, model)), state(fitted(X, y, twin)))


@pytest.mark.parametrize("message", BAD_X)
def test_bad_inputs_are_refused_everywhere(message, backend):
    model = classifier(backend=backend).build((5,))
    for use in (model.predict, model.forward, lambda X: model.evaluate(X, y, loss="cross_entropy")):
        with pytest.raises(ValueError, match=message):
            use(BAD_X[message])


def test_a_nan_is_found_far_into_the_data():
    large = but(np.zeros((100_000, 5)), (99_999, 3), np.nan, np.float32)
    for use in (classifier().build((5,)).predict, lambda X: fitted(X, np.zeros(100_000))):
        with pytest.raises(ValueError, match="row 99999, column 3"):
            use(large)


def test_a_frames_bad_column_is_named():
    frame = pytest.importorskip("pandas").DataFrame(X).assign(city="Oslo")
    with pytest.raises(ValueError, match="column 'city' of X must hold numbers"):
        fitted(frame, y)


def test_a_refused_first_fit_does_not_fix_the_width():
    model = classifier()
    with pytest.raises(ValueError, match="class labels"):
        fitted(X[:, :2], y + 1, model)
    assert_array_equal(state(fitted(X, y, model)), state(fitted(X, y)))


def built(*layers, shape=(8, 8, 3)):
    return nn.Sequential(layers).build(shape)


def after_forward():
    model = classifier()
    model.backward(model.forward(X))
    return model


IMPOSSIBLE = {
    "at least one layer": lambda: nn.Sequential([]),
    r"write ReLU\(\)": lambda: nn.Sequential([nn.ReLU]),
    "as a list": lambda: nn.Sequential(nn.ReLU()),
    "dtype must be": lambda: classifier(dtype="float16"),
    "backend must be": lambda: classifier(backend="gpu"),
    "seed must be at least 0": lambda: classifier(seed=-1),
    "units must be at least 1": lambda: nn.Dense(0),
    "units must be a whole number": lambda: nn.Dense(2.5),
    "init must be one of": lambda: nn.Dense(1, init="glorot"),
    "must return finite values": lambda: built(nn.Dense(2, init=lambda s, r: 0.0), shape=(2,)),
    "p must be at least 0": lambda: nn.Dropout(-0.1),
    "eps must be greater than 0": lambda: nn.BatchNorm(eps=0),
    "update_rate must be between": lambda: nn.BatchNorm(update_rate=2),
    "lr must not be negative": lambda: nn.SGD(-1),
    "lr must be finite": lambda: nn.Adam(np.nan),
    r"betas\[1\]": lambda: nn.Adam(betas=(0.9, 1)),
    "need a momentum": lambda: nn.SGD(0.1, nesterov=True),
    "clip_norm must be greater": lambda: nn.Adam(clip_norm=0),
    "lam must not be negative": lambda: nn.L2(-1),
    "warmup .* less than steps": lambda: nn.CosineDecay(0.1, 10, warmup=10),
    "rate of -1.0 at step 0": lambda: fitted(X, y, optimizer=nn.SGD(lambda step: -1)),
    "number of threads": lambda: nn.set_num_threads(0),
    "no loss yet": lambda: classifier().fit(X, y),
    "use binary_cross_entropy": lambda: fitted(X, y * 0, nn.Sequential([nn.Dense(1)])),
    "has no classes": lambda: fitted(X, X[:, :3], loss="mse").predict_proba(X),
    "classes need flat outputs": lambda: built(nn.ReLU()).predict_proba(np.ones((1, 8, 8, 3))),
    "already built": lambda: classifier().build((5,)).build((6,)),
    "call forward first": lambda: classifier().backward(X),
    "before step": lambda: classifier().step(nn.SGD()),
    "no optimizer yet": lambda: after_forward().step(),
    r"output had \(60, 3\)": lambda: after_forward().backward(X),
    "dout holds NaN": lambda: after_forward().backward(np.full((60, 3), np.nan)),
    "cannot take the shape": lambda: built(nn.Reshape((5, -1))),
    r"for each; for flat ones, end with Flatten": lambda: built(nn.ReLU()).fit(
        np.ones((1, 8, 8, 3)), np.ones(1), loss="mse"
    ),
    r"X\[..., None\]": lambda: built(nn.Conv2D(1, 3), shape=(8, 8)),
    "look channels first": lambda: nn.Sequential([nn.Conv2D(1, 3)]).predict(np.ones((2, 3, 8, 9))),
    "transpose": lambda: built(nn.Conv2D(1, 3)).predict(np.ones((2, 3, 8, 8))),
    "9×9 kernel is larger than the 8×8": lambda: built(nn.Conv2D(1, 9)),
    "9×1 kernel is larger": lambda: built(nn.Conv2D(1, (9, 1), padding="valid")),
    "10×10 kernel is larger": lambda: built(nn.MaxPool2D(10)),
    "11×11 kernel is larger": lambda: built(nn.AvgPool2D(11, padding="same")),
    "no pixel": lambda: built(nn.MaxPool2D(2, padding=2)),
    "stride must be at most": lambda: nn.Conv2D(1, 3, stride=2**63),
    "padding must be at most": lambda: nn.Conv2D(1, 3, padding=2**40),
    "padding must be .same.": lambda: nn.Conv2D(1, 3, padding="full"),
    "differ only in the last axis": lambda: built(nn.Concat([[], nn.MaxPool2D()])),
    "give a `shortcut`": lambda: built(nn.Residual(nn.Conv2D(4, 1))),
}


@pytest.mark.parametrize("message", IMPOSSIBLE)
def test_impossible_settings_and_calls(message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        IMPOSSIBLE[message]()
