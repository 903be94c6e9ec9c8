"""trace, summary, ActivationMonitor, and batch norm after training."""

import copy
import pickle

import numpy as np
import pytest

import fastnn as nn

BACKENDS = ["native", "numpy"]
rng = np.random.default_rng(0)
X, y = rng.normal(size=(24, 5)), rng.integers(3, size=24)
IMAGES = rng.normal(size=(24, 6, 6, 2))


class Noise(nn.Layer):
    def build(self, input_shape):
        self.rng = np.random.default_rng(1)

    def forward(self, x, training):
        self.mask = self.rng.uniform(0.5, 1.5, x.shape) if training else 1.0
        return x * self.mask

    def backward(self, dy):
        return dy * self.mask


def dense(*extra, **options):
    layers = [nn.Dense(7), *extra, nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.3), nn.Dense(3)]
    return nn.Sequential(layers, seed=0, **{"dtype": "float64", **options})


def branched(**options):
    layers = [
        nn.Conv2D(4, 3, stride=(1, 2)),
        nn.BatchNorm(),
        nn.Inception(2, (2, 3), (2, 2), 2),
        nn.Residual([nn.Conv2D(9, 1), nn.Dropout(0.2), nn.BatchNorm(), nn.BatchNorm()]),
        nn.BatchNorm(),
        nn.GlobalAvgPool2D(),
        nn.LayerNorm(),
        nn.Dense(3),
    ]
    return nn.Sequential(layers, seed=0, **{"dtype": "float64", **options})


def trained(model, inputs=X, **options):
    model.fit(inputs, y, loss="cross_entropy", epochs=2, batch_size=8, **options)
    return model


def state(model):
    store = model._network.store
    return [a.tobytes() for a in (store.values, store.gradients, *store.moments)], vars(
        store.progress
    ).copy()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "make, inputs", [(dense, X), (branched, IMAGES), (lambda **o: dense(Noise(), **o), X)]
)
def test_trace_has_the_very_numbers_of_the_next_step(make, inputs, dtype, backend):
    model = trained(make(dtype=dtype, backend=backend), inputs, regularizer=nn.L2(0.5))
    weights = np.linspace(1, 2, len(y))
    before = state(model)
    trace = model.trace(inputs, y, sample_weight=weights)
    assert state(model) == before

    history = model.fit(inputs, y, optimizer=nn.SGD(1.0), batch_size=None, sample_weight=weights)
    assert history["loss"][0] == pytest.approx(trace.loss, rel=1e-15)
    assert history["penalty"][0] == trace.penalty > 0
    for record in trace.by_position.values():
        for name, value in record.layer.parameters.items():
            np.testing.assert_array_equal(value, record[name] - record["d" + name])


@pytest.mark.parametrize(
    "layers, shape",
    [
        ([nn.Dense(64, trainable=False), nn.Dense(8), nn.BatchNorm()], (10_000, 100)),
        ([nn.Conv2D(64, 5, trainable=False), nn.Conv2D(8, 1), nn.BatchNorm()], (600, 8, 8, 3)),
        ([nn.Conv2D(4, 3, stride=2), nn.Tanh()], (600, 12, 12, 1)),
        ([nn.Conv2D(16, 3), nn.Tanh()], (200, 6, 7, 16)),
    ],
)
def test_trace_sums_a_large_batch_as_training_does(layers, shape):
    """A trace does more than training, so it carries other blocks of rows through its stages."""
    rng = np.random.default_rng(0)
    inputs, labels = rng.normal(size=shape), rng.integers(3, size=shape[0])
    model = nn.Sequential([*layers, nn.Flatten(), nn.Dense(3)], seed=0)
    trace = model.trace(inputs, labels, loss="cross_entropy")
    model.fit(inputs, labels, loss="cross_entropy", batch_size=None)
    for record in trace:
        for name, gradient in record.layer.gradients.items() if record.layer.trainable else ():
            np.testing.assert_array_equal(gradient, record["d" + name])


@pytest.mark.parametrize("backend", BACKENDS)
def test_trace_obeys_the_formulas(backend):
    model = dense(backend=backend)
    trace = model.trace(X, y, loss="cross_entropy", regularizer=nn.L2(3.0), n=60)
    first, norm, relu, dropout, last = trace
    close = lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12)  # noqa: E731
    close(first.output, X @ first.W.T + first.b)
    close(norm.mean, first.output.mean(axis=0))
    close(norm.var, first.output.var(axis=0))
    close(norm.output, norm.gamma * norm.Z_norm + norm.beta)
    close(dropout.output, relu.output * dropout.mask / 0.7)
    close(dropout.d_input, dropout.d_output * dropout.mask / 0.7)
    close(last.dW_loss, last.d_output.T @ dropout.output)
    close(last.dW, last.dW_loss + 3 / 60 * last.W)
    close(first.d_input, first.d_output @ first.W)
    close(trace.output, model.forward(X, training=True))
    assert dropout.mask.dtype == bool and 0 < dropout.mask.mean() < 1


def test_trace_finds_layers_three_ways_and_names_what_is_missing():
    model = branched()
    trace = model.trace(IMAGES, y, loss="cross_entropy")
    assert trace["2.1.3"] is trace[model.layers[2].branches[1][3]]
    assert trace[-1] is trace[7] and len(trace) == 8
    assert pickle.loads(pickle.dumps(trace))[0].W.shape == (4, 3, 3, 2)
    with pytest.raises(IndexError, match="8 layers"):
        trace[8]
    with pytest.raises(KeyError, match="no layer"):
        trace["2.9.0"]
    with pytest.raises(AttributeError, match="no 'mask'"):
        _ = trace[0].mask
    with pytest.raises(ValueError, match="no loss"):
        model.trace(IMAGES, y)


def test_summary_counts_every_layer_once():
    model = dense()
    assert model.summary().parameters is None and "Not built" in str(model.summary())
    model.build((5,)).layers[0].trainable = False
    summary = model.summary()
    assert (summary.parameters, summary.trainable, summary.statistics) == (80, 38, 14)
    assert "frozen" in str(summary) and summary.rows[-1].output_shape == (3,)

    inner = nn.Sequential([nn.Concat([[nn.Dense(2)], []]), nn.Dense(1)]).build((3,)).summary()
    assert [(r.position, r.parameters) for r in inner.rows] == [("0", 0), ("0.0.0", 8), ("1", 6)]


def test_tables_keep_users_text_as_text():
    class Named(Noise):
        def __repr__(self):
            return "<b>&"

    model = dense(Named())
    for table in (
        model.trace(X, y, loss="cross_entropy"),
        model.summary(),
        nn.check_gradients(model, samples=1),
    ):
        assert "&lt;b&gt;&amp;" in table._repr_html_() and "<b>" not in table._repr_html_()
        assert "<b>&" in repr(table) and "<b>&" in set(table.to_frame()["layer"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_monitor_measures_without_changing_training(backend):
    monitor = nn.ActivationMonitor(X, y, unit=2)
    model = dense(Noise(), backend=backend)
    start = model.trace(X, y, loss="cross_entropy")
    trained(model, callbacks=[monitor])
    assert state(model) == state(trained(dense(Noise(), backend=backend)))
    assert monitor.steps.tolist() == [0, 3, 6] and list(monitor.inputs) == ["3"]
    for i, trace in ((0, start), (-1, model.trace(X, y))):
        for results, name in ((monitor.inputs, "input"), (monitor.outputs, "output")):
            np.testing.assert_allclose(
                results["3"][i], np.percentile(trace[3][name][:, 2], [15, 50, 85])
            )
        assert monitor.gradients["0"][i] == pytest.approx(np.sqrt(np.mean(trace[0].dW ** 2)))

    trained(model, callbacks=[monitor])
    assert monitor.steps.tolist() == [0, 3, 6, 9, 12]
    trained(dense(), callbacks=[monitor])
    assert monitor.steps.tolist() == [0, 3, 6]


@pytest.mark.parametrize(
    "monitor, message",
    [
        (nn.ActivationMonitor(X, layers=9), "no layer 9"),
        (nn.ActivationMonitor(X, unit=7), "no unit 7"),
        (nn.ActivationMonitor(X[:, :4]), "monitor's X"),
        (nn.ActivationMonitor(X, y[:5]), "monitor's y"),
    ],
)
def test_a_bad_monitor_is_refused_before_training(monitor, message):
    model = dense()
    with pytest.raises((ValueError, IndexError), match=message):
        trained(model, callbacks=[monitor])
    assert model.steps == 0


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("size, edges", [(8, [8, 16]), (10, [10, 20]), (23, []), (None, [])])
def test_population_statistics(size, edges, backend):
    layers = [
        nn.Dropout(0.5),
        Noise(),
        nn.Dense(4),
        nn.BatchNorm(),
        nn.Tanh(),
        nn.BatchNorm(),
        nn.Dense(3),
    ]
    model = trained(nn.Sequential(layers, seed=0, dtype="float64", backend=backend))
    linear, first, second = model.layers[2], model.layers[3], model.layers[5]
    model.recompute_batch_norm(X, batch_size=size)

    Zs = np.split(X @ linear.W.T + linear.b, edges)
    As = [
        np.tanh(first.gamma * (Z - Z.mean(0)) / np.sqrt(Z.var(0) + 1e-5) + first.beta) for Z in Zs
    ]
    for layer, batches in ((first, Zs), (second, As)):
        var = np.average([b.var(0, ddof=1) for b in batches], 0, [len(b) for b in batches])
        np.testing.assert_allclose(layer.running_mean, np.vstack(batches).mean(0), atol=1e-12)
        np.testing.assert_allclose(layer.running_var, var)


def test_population_statistics_of_images_frozen_layers_and_sorted_rows():
    images = rng.integers(256, size=(9, 4, 4, 3), dtype=np.uint8)
    model = nn.Sequential([nn.BatchNorm(), nn.BatchNorm(trainable=False)], seed=0)
    model.recompute_batch_norm(images, batch_size=None)
    np.testing.assert_allclose(model.layers[0].running_var, images.var((0, 1, 2), ddof=1), 1e-5)
    assert (model.layers[1].running_var == 1).all()

    column = np.linspace(0, 1, 2000)[:, None]
    model = nn.Sequential([nn.BatchNorm()], seed=0)
    model.recompute_batch_norm(column, batch_size=50, shuffle=True)
    assert model.layers[0].running_var[0] == pytest.approx(1 / 12, rel=0.05)
    before = state(model)
    with pytest.raises(ValueError, match="one row"):
        model.recompute_batch_norm(column, batch_size=1)
    with pytest.raises(ValueError, match="overflow"):
        model.recompute_batch_norm(column * 1e30)
    assert state(model) == before


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("make, inputs, left", [(dense, X, 0), (branched, IMAGES, 1)])
def test_folding_keeps_the_predictions(make, inputs, left, backend):
    model = trained(make(backend=backend), inputs, optimizer=nn.Adam(0.05))
    before, folded = state(model), model.fold_batch_norm()
    assert sum(row.layer == "BatchNorm()" for row in folded.summary().rows) == left
    np.testing.assert_allclose(folded.predict(inputs), model.predict(inputs), atol=1e-11)
    assert folded.evaluate(inputs, y) == pytest.approx(model.evaluate(inputs, y))
    np.testing.assert_array_equal(copy.deepcopy(folded).predict(inputs), folded.predict(inputs))
    trained(folded, inputs)
    assert state(model) == before


def test_folding_needs_weights():
    with pytest.raises(RuntimeError, match="no weights"):
        dense().fold_batch_norm()
