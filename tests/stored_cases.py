"""What a user might have stored with a release, and what it should go on computing.

With a release installed, `python tests/stored_cases.py FOLDER` writes that release's files. They
are never written again. Pickles name the classes of this module, so those must stay as they are.
"""

import datetime as dt
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np

import fastnn as nn

_rng = np.random.RandomState(0)  # NumPy never changes this generator's stream
X = _rng.normal(size=(60, 5))
IMAGES = _rng.normal(size=(60, 6, 6, 2))
LABELS = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)
AMOUNTS = X[:, 0] * X[:, 1] + X[:, 2]


class Centre(nn.Layer):
    """Has a parameter, a running mean, and a batch kept for `backward`."""

    def build(self, input_shape):
        self.add_parameter("gain", np.ones(input_shape), penalized=True)
        self.mean = np.zeros(input_shape)

    def forward(self, x, training):
        if training:
            self.mean = 0.9 * self.mean + 0.1 * x.mean(axis=0)
        self.centred = x - self.mean
        return self.gain * self.centred

    def backward(self, dy):
        self.dgain = (dy * self.centred).sum(axis=0)
        return self.gain * dy


class LogCosh(nn.Loss):
    def __call__(self, out, y):
        return np.log(np.cosh(out - y)).mean(), np.tanh(out - y) / out.size


class Averaged(nn.Optimizer):
    moments = 1

    def update(self, W, dW, moments, lr, step):
        moments[0] += 0.5 * (dW - moments[0])
        W -= lr * moments[0]


def falling_rate(step):
    return 0.1 / (1 + step)


CUSTOM = [Centre, LogCosh, Averaged, falling_rate]


def normalized():
    layers = [nn.Dense(9, bias=False), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.2), nn.Dense(3)]
    model = nn.Sequential(layers, seed=1)
    halving = nn.ReduceLROnPlateau(monitor="loss", factor=0.5, patience=1, min_delta=10)
    options = dict(regularizer=nn.L2(0.5), metrics=["accuracy"], callbacks=[halving], epochs=3)
    optimizer = nn.Adam(nn.CosineDecay(0.05, 30), weight_decay=0.01)
    model.fit(X, LABELS, loss="cross_entropy", optimizer=optimizer, batch_size=20, **options)
    return model


def partly_frozen():
    layers = [nn.Dense(6, trainable=False), nn.Tanh(), nn.Dense(4), nn.LayerNorm(), nn.Dense(1)]
    model = nn.Sequential(layers, seed=2, dtype="float64")
    optimizer = nn.SGD(0.05, momentum=0.9, clip_norm=1)
    model.fit(X, AMOUNTS, loss=nn.Huber(0.5), optimizer=optimizer, regularizer=nn.L1(0.1), epochs=2)
    return model


def convolutional():
    block = nn.Residual([nn.Conv2D(3, 3), nn.BatchNorm(), nn.SiLU()])
    layers = [nn.Conv2D(3, 3), block, nn.MaxPool2D(2), nn.Flatten(), nn.Dense(3)]
    model = nn.Sequential(layers, seed=3)
    model.fit(IMAGES, LABELS, loss="cross_entropy", optimizer=nn.RMSprop(0.003), epochs=2)
    return model


def handwritten():
    model = nn.Sequential([nn.Dense(4), Centre(), nn.Dense(1)], seed=4, dtype="float64")
    model.fit(X, AMOUNTS, loss=LogCosh(), optimizer=Averaged(falling_rate), epochs=2)
    return model


def from_trained_layers():
    """Not built yet, but its first layers have weights."""
    return nn.Sequential([*normalized().layers[:3], nn.Dense(1)], seed=5)


# name: the model, its data, and what `fit` must be told in order to go on
MODELS = {
    "normalized": (normalized, X, LABELS, {}),
    "partly_frozen": (partly_frozen, X, AMOUNTS, {}),
    "convolutional": (convolutional, IMAGES, LABELS, {}),
    "handwritten": (handwritten, X, AMOUNTS, {}),
    "from_trained_layers": (from_trained_layers, X, AMOUNTS, {"loss": "mse"}),
}


def model_results(name, model):
    _, inputs, targets, options = MODELS[name]
    before = model.predict(inputs)
    losses = model.fit(inputs, targets, epochs=3, batch_size=None, **options)["loss"]
    return {"predicted": before, "losses": np.array(losses), "resumed": model.predict(inputs)}


_FULL_BATCH = dict(batch_size=len(X), max_iter=3, warm_start=True, random_state=0)
_SMALL = dict(hidden_layer_sizes=(7,), **_FULL_BATCH)
_NAMES = np.array(["low", "middle", "high"])[LABELS]
_SPLIT = dict(X_val=X[::2], y_val=AMOUNTS[::2])

# name: the estimator, and the arguments of `fit`
MLPS = {
    "mlp_classifier": (
        lambda: nn.MLPClassifier(batch_norm=True, dropout=0.1, **_SMALL),
        dict(X=X, y=_NAMES),
    ),
    "mlp_regressor": (
        lambda: nn.MLPRegressor(solver="sgd", learning_rate="invscaling", **_SMALL),
        dict(X=X, y=AMOUNTS),
    ),
    # Its best epoch is not its last, so it keeps both.
    "mlp_stopping_early": (
        lambda: nn.MLPRegressor(early_stopping=True, learning_rate_init=0.7, **_SMALL),
        dict(X=X, y=AMOUNTS, **_SPLIT),
    ),
    "mlp_with_layers": (
        lambda: nn.MLPRegressor(
            layers=[nn.Dense(4), Centre(), nn.Residual([nn.Dense(4), nn.Tanh()])],
            callbacks=[nn.EarlyStopping(monitor="loss"), nn.ReduceLROnPlateau(monitor="loss")],
            **_FULL_BATCH,
        ),
        dict(X=X, y=AMOUNTS),
    ),
}


def _outputs(estimator, rows):
    return getattr(estimator, "predict_proba", estimator.predict)(rows)


def mlp_results(name, mlp):
    before = _outputs(mlp, X)
    with warnings.catch_warnings(action="ignore"):  # three epochs do not converge
        mlp.fit(**MLPS[name][1])
    return {"predicted": before, "losses": np.array(mlp.loss_curve_), "resumed": _outputs(mlp, X)}


def table(rows, seed):
    """A column of every kind, and several that later releases may read in another way."""
    import pandas as pd

    rng = np.random.RandomState(seed)
    start, hours = dt.datetime(2022, 1, 1), rng.randint(0, 20_000, rows)
    moments = [start + dt.timedelta(hours=int(hour)) for hour in hours]
    price = rng.randint(1, 21, rows) * 0.11
    shop = rng.randint(0, 24, rows)
    frame = pd.DataFrame(
        {
            "row_id": np.arange(rows),
            "area": np.where(rng.rand(rows) < 0.1, np.nan, rng.lognormal(4, 0.5, rows)),
            "price": price,
            "as_text": [f"{x:.2f}" if x > -2 else "refused" for x in rng.normal(size=rows)],
            "shop": [f"shop {number}" for number in shop],
            "town": rng.choice(["Oslo", "oslo", "Bergen", "None", "?", None], rows),
            "postcode": rng.choice(["02134", "10001", "00501"], rows),
            "grade": pd.Categorical(rng.choice(["3.1", "3.10", "NA", None], rows)),
            "fee": rng.choice(["$5", "$1,200", "$30"], rows),
            "day_first": [moment.strftime("01/%m/%Y") for moment in moments],
            "member": rng.rand(rows) < 0.5,
            "seen": pd.to_datetime(moments),
            "seen_as_text": [moment.isoformat(" ") for moment in moments],
            "zoned": pd.to_datetime(moments).tz_localize("UTC").tz_convert("Europe/Oslo"),
            "waited": pd.to_timedelta(hours, unit="s"),
            "opens": [moment.time() for moment in moments],
            "ticket": [f"T{seed}-{number}" for number in range(rows)],
            "country": "Norway",
        }
    )
    y = 3 * np.sin(price * 200) + np.sin(shop) + (frame["town"] == "Oslo") + hours / 10_000
    return frame, y.to_numpy(float)


def _fitted_on_table(kind, as_target, **options):
    frame, y = table(640, seed=0)
    return kind(n_estimators=1, max_epochs=3, random_state=0, **options).fit(frame, as_target(y))


TABULAR = {
    "tabular_regressor": lambda: _fitted_on_table(
        nn.TabularRegressor, lambda y: y, numeric_encoding="binned"
    ),
    "tabular_classifier": lambda: _fitted_on_table(
        nn.TabularClassifier,
        lambda y: np.array(["low", "middle", "high"])[np.digitize(y, [0, 2])],
        numeric_encoding="smooth",
    ),
}


def tabular_results(name, estimator):
    """On new rows, on training rows, and on labels that are unseen or spelt in another way."""
    new = table(40, seed=1)[0]
    odd = new.assign(shop=new["shop"].str.upper(), town="Tromsø", postcode=2134, as_text="refused")
    tables = {"new": new, "training": table(640, seed=0)[0][:40], "odd": odd}
    with warnings.catch_warnings(action="ignore"):
        return {key: _outputs(estimator, rows) for key, rows in tables.items()}


def write(folder):
    expected = {}

    def store(name, thing, results):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing, protocol=4))
        expected.update({f"{name}.{key}": v for key, v in results(name, thing).items()})

    for name, (make, *_) in MODELS.items():
        (model := make()).save(folder / f"{name}.safetensors")
        store(name, model, model_results)
    for name, (make, arguments) in MLPS.items():
        store(name, make().fit(**arguments), mlp_results)
    for name, make in TABULAR.items():
        store(name, make(), tabular_results)
    np.savez_compressed(folder / "expected.npz", **expected)


if __name__ == "__main__":
    import stored_cases  # under this name, as pickles must find its classes

    stored_cases.write(Path(sys.argv[1]))
