"""Small networks that use every layer, for the tests of saving and exchange."""

import numpy as np

import fastnn as nn

# For each: the shape of a row, and a function that makes the layers. All end in three outputs.
# fmt: off
NETWORKS = {
    "dense": ((5,), lambda: [
        nn.Dense(17, bias=False, init=nn.He(uniform=True)), nn.BatchNorm(eps=1e-3, update_rate=0.2),
        nn.LeakyReLU(0.2), nn.Dropout(0.25), nn.Dense(7, regularizer=nn.MaxNorm(2)),
        nn.LayerNorm(eps=1e-2), nn.GELU(), nn.Dense(6, trainable=False), nn.SiLU(),
        nn.Dense(5), nn.Tanh(), nn.Dense(4), nn.Sigmoid(), nn.Dense(3),
    ]),
    "conv": ((9, 8, 2), lambda: [
        nn.Conv2D(5, 3, bias=False), nn.BatchNorm(), nn.ReLU(), nn.MaxPool2D(2),
        nn.Conv2D(4, (2, 3), padding=(1, 0)), nn.Tanh(), nn.Flatten(),
        nn.BatchNorm(), nn.LayerNorm(), nn.Dropout(0.2), nn.Dense(6), nn.ReLU(), nn.Dense(3),
    ]),
    "uneven padding": ((11, 10, 3), lambda: [
        nn.Conv2D(4, (4, 2), stride=(2, 1)), nn.MaxPool2D(2, stride=1, padding="same"),
        nn.AvgPool2D((2, 3), stride=(1, 2), padding="same"), nn.LayerNorm(),
        nn.MaxPool2D(3, stride=2, padding=2), nn.AvgPool2D(3, stride=1, padding=2),
        nn.Conv2D(5, 2, padding="valid"), nn.GlobalAvgPool2D(), nn.Dense(3),
    ]),
    "branches": ((7, 6, 2), lambda: [
        nn.Concat([[], nn.Conv2D(2, 1), nn.LayerNorm()]),
        nn.Inception(2, (2, 3), (2, 2), 1),
        nn.Inception(0, (2, 2), (2, 2), 0, pool="max", stride=2),
        nn.Residual([nn.Conv2D(3, 3), nn.SiLU()], shortcut=nn.Conv2D(3, 1)), nn.Flatten(),
        nn.Concat([nn.Dense(4), [nn.Dense(2), nn.Residual([nn.Dropout(0.1), nn.Dense(2)])]]),
        nn.Dense(3),
    ]),
}
# fmt: on


def data_for(shape, rows=24):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, *shape)), rng.integers(3, size=rows)


def trained(name, **options):
    """A model whose every array has moved from its starting value, and its data."""
    shape, layers = NETWORKS[name]
    X, y = data_for(shape)
    model = nn.Sequential(layers(), seed=0, **options)
    model.fit(X, y, loss="cross_entropy", optimizer=nn.Adam(0.02), epochs=2, batch_size=8)
    return model, X.astype(model.dtype), y


def far_from_zero(shape):
    """Batch norm on a date, a year and an ordinary column, and its data."""
    X = (data_for(shape)[0] * [0, 1, 1] + [20240131, 2024, 0]).astype(np.float32)
    model = nn.Sequential([nn.BatchNorm()]).build(shape)
    layer, columns = model.layers[0], X.reshape(-1, 3).astype(float)
    layer.running_mean, layer.running_var = columns.mean(axis=0), columns.var(axis=0)
    layer.gamma, layer.beta = [0.9, 1.1, 1.2], [0.3, 0.2, 0.1]
    return model, X


class Standardizing(nn.Sequential):
    def __init__(self, layers, scale):
        super().__init__(layers, seed=0)
        self.scale = scale

    def predict(self, X):
        return super().predict(X / self.scale)


def assert_same_future(model, twin, X, y, **options):
    """Both predict the same bits now, and again after more training."""
    for _ in range(2):
        np.testing.assert_array_equal(twin.predict(X), model.predict(X))
        assert twin.steps == model.steps
        assert twin.fit(X, y, batch_size=8, **options) == model.fit(X, y, batch_size=8, **options)


class Noisy(nn.Layer):
    """A user's layer with a setting, parameters, a random stream and state that `build` sets."""

    def __init__(self, noise=0.1):
        self.noise = noise
        self.add_parameter("shift", 0.5)

    def build(self, input_shape):
        self.add_parameter("w", np.full(input_shape, 2.0), penalized=True)
        self.rng = np.random.default_rng(0)

    def forward(self, x, training):
        self.x = x
        noise = self.rng.normal(0, self.noise, x.shape) if training else 0
        return x * self.w + self.shift + noise

    def backward(self, dy):
        self.dw, self.dshift = (dy * self.x).sum(axis=0), dy.sum()
        return dy * self.w
