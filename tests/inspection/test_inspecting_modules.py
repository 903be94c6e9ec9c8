"""Summaries, gradient checks, monitors, plans and batch norm's tools, on models with modules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn
from fastnn import functional as F

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 12, 3))
PAIRS = {"id": rng.integers(5, size=12), "x": X, "keep": rng.random(12) < 0.7}


class Square(nn.Layer):
    def __init__(self, factor=2):
        self.factor = factor

    def forward(self, x):
        self.x = x
        return x**2

    def backward(self, dy):
        return self.factor * self.x * dy


class Everything(nn.Module):
    """Ids, a mask, noise, state, and layers that are called twice, never, or written by hand."""

    def __init__(self, factor=2):
        self.table, self.twice, self.idle = nn.Embedding(5, 3), nn.Dense(3), nn.BatchNorm()
        self.parts = [nn.Tanh(), Square(factor), nn.BatchNorm()]
        self.add_parameter("mix", np.eye(3) + 0.1)
        self.add_state("centre", np.zeros(3))

    def forward(self, given, training):
        h = self.twice(given["x"] - self.centre) + self.table(given["id"])
        if training:
            self.centre = 0.5 * self.centre + 0.5 * h.mean(axis=0)
        squash, square, norm = self.parts
        h = norm(square(squash(self.twice(squash(h))))) @ self.mix
        noisy = h + 0.1 * F.normal_like(h) if training else h
        return {"code": noisy, "score": np.where(given["keep"], h.sum(axis=1), 0)}


ENERGY = nn.RowLoss(lambda out, y: np.sin(out["code"]).sum(axis=1) + out["score"] ** 2)


def everything(factor=2, **options):
    return nn.Sequential([Everything(factor)], seed=0, dtype="float64", **options)


class Tied(nn.Module):
    def __init__(self, dense):
        self.dense, self.norm = dense, nn.BatchNorm()

    def forward(self, x):
        return self.norm(self.dense(x)) + x @ self.dense.W


def tied():
    dense = nn.Dense(3)
    layers = [Tied(dense), dense, nn.BatchNorm(), nn.Dropout(0.1), Tied(dense)]
    model = nn.Sequential(layers, seed=0, dtype="float64")
    model.fit(X, Y, loss="mse", optimizer=nn.Adam(0.05), epochs=3, batch_size=4)
    return model


def test_a_summary_lists_sublayers_by_path():
    model = everything()
    model.predict(PAIRS)
    summary = model.summary()
    assert [(row.position, row.parameters) for row in summary.rows] == [
        *[("0", 9), ("0.table", 15), ("0.twice", 12), ("0.idle", 0)],
        *[("0.parts.0", 0), ("0.parts.1", 0), ("0.parts.2", 6)],
    ]
    assert summary.rows[0].output_shape == {"code": (3,), "score": ()}
    assert summary.statistics == 9 and "9 numbers of state" in str(summary)
    assert list(summary.to_frame()["note"][:4]) == ["state: centre (3,)", "", "", "never called"]


def test_a_shared_layer_counts_once_and_goes_by_any_of_its_positions():
    model = tied()
    assert model.summary().parameters == 12 + 3 * 6
    assert str(model.summary()).count("the same as 1") == 2
    trace = model.trace(X, Y)
    assert trace["4.dense"] is trace[1] and len(trace[1].calls) == 3 and len(trace) == 5


@pytest.mark.parametrize("backend, loss", [("native", ENERGY), ("numpy", None)])
def test_a_right_module_passes(backend, loss):
    report = nn.check_gradients(everything(backend=backend), PAIRS, loss=loss, samples=3)
    assert report and not report.stopped, report
    checked = {f"{c.position}.{c.array}" for c in report.checks if c.in_model is not None}
    assert checked == {
        *("0.mix", "0.table.W", "0.twice.W", "0.twice.b", "0.parts.2.gamma", "0.parts.2.beta"),
        "model.input['x']",
    }


def test_a_hand_written_layer_in_a_module_is_blamed():
    report = nn.check_gradients(Everything(factor=1), PAIRS, samples=3)
    assert not report and report.culprits == ["0.parts.1"]
    assert [c.array for c in report.checks if (c.in_model or 0) > 1e-5] == [
        *("W", "W", "b", "input['x']")
    ]


def test_a_wrong_rule_of_differentiation_is_found(monkeypatch):
    class Wave(nn.Module):
        def __init__(self):
            self.add_parameter("phase", 0.3)

        def forward(self, x):
            return np.sin(x + self.phase)

    assert nn.check_gradients(Wave(), input_shape=(2,))
    monkeypatch.setattr("fastnn._ops.arithmetic.sin.gradient", lambda d: d)
    assert not nn.check_gradients(Wave(), input_shape=(2,))


def test_ids_are_drawn_in_range_and_never_nudged():
    class Mixed(nn.Module):
        def __init__(self):
            self.table = nn.Embedding(4, 2)

        def forward(self, x):
            return self.table(x[:, 0]) * x[:, 1:]

    (check,) = nn.check_gradients(nn.Embedding(4, 2), input_shape=(3,)).checks
    assert (check.array, check.checked) == ("W", 8)
    report = nn.check_gradients(Mixed(), input_shape=(3,))
    assert report and report.checks[-1][-2:] == (12, 6), report


def test_stop_gradient_is_held_fixed_and_explained():
    class Rounded(nn.Module):
        def __init__(self):
            self.before, self.after = nn.Dense(3), nn.Dense(3)

        def forward(self, x):
            h = self.before(x)
            return F.log_softmax(self.after(h + F.stop_gradient(np.floor(h) - h)))

    report = nn.check_gradients(Rounded(), X, samples=3)
    assert report and report.stopped == ["0.before.W", "0.before.b", "the input"]
    assert "stop_gradient keeps some of the true derivative from 0.before.W" in str(report)


def test_a_row_loss_may_draw_noise_and_read_weights():
    model = nn.Sequential([dense := nn.Dense(3)], seed=0).build((3,))

    def loss(out, y):
        return ((out + F.normal_like(out) - y) ** 2).sum(axis=1) + (dense.W**2).sum()

    options = dict(loss=nn.RowLoss(loss), sample_weight=np.arange(12), samples=3)
    assert nn.check_gradients(model, X, Y, **options)


def test_sequences_of_another_length_are_checked_and_traced():
    model = nn.models.gpt(5, context=4, width=2, depth=1, heads=1, seed=0)
    ids = rng.integers(5, size=(2, 3))
    report = nn.check_gradients(model, ids, ids, loss="cross_entropy", samples=1)
    assert report, report
    assert model.trace(ids, ids, loss="cross_entropy")["0.blocks.0.up"].output.shape == (2, 3, 8)


def test_the_monitor_pools_calls_and_needs_no_y():
    model, watched = everything(), ["0", "0.parts.0"]
    trace, monitor = model.trace(PAIRS, loss=ENERGY), nn.ActivationMonitor(PAIRS, layers=watched)
    model.fit(PAIRS, loss=ENERGY, callbacks=[monitor])
    unwatched = everything()
    unwatched.fit(PAIRS, loss=ENERGY)
    assert_array_equal(model.layers[0].mix, unwatched.layers[0].mix)

    pooled = [call.input for call in trace["0.parts.0"].calls]
    assert_allclose(monitor.inputs["0.parts.0"][0], np.percentile(pooled, [15, 50, 85]))
    score = trace.output["score"]
    assert_allclose(monitor.outputs["0['score']"][0], np.percentile(score, [15, 50, 85]))
    assert monitor.gradients["0"][0] == pytest.approx(np.sqrt(np.mean(trace[0].dmix ** 2)))
    with pytest.raises(ValueError, match="0.idle cannot be watched"):
        model.fit(PAIRS, callbacks=[nn.ActivationMonitor(PAIRS, layers="0.idle")])


def test_the_monitor_measures_no_gradient_of_a_loss_that_lacks_its_y():
    loss = nn.RowLoss(lambda out, y: ((out - y["a"]) ** 2).sum(axis=1))
    monitors = [nn.ActivationMonitor(X), nn.ActivationMonitor(X, {"a": Y})]
    nn.Sequential([nn.Dense(3)]).fit(X, {"a": Y}, loss=loss, callbacks=monitors)
    assert [list(monitor.gradients) for monitor in monitors] == [[], ["0"]]


def test_the_plan_of_a_long_loop_is_short(capsys):
    model, sequences = nn.Sequential([nn.GRU(3)], seed=0), rng.normal(size=(4, 30, 2))
    loss = nn.RowLoss(lambda out, y: out.sum(axis=1))
    model.explain(sequences, loss=loss)
    short = capsys.readouterr().out
    model.explain(sequences, loss=loss, max_lines=None)
    assert short.count("\n") < 100 < 500 < capsys.readouterr().out.count("\n")
    assert "Nothing runs in Python." in short and "more lines" in short


def test_population_statistics_reach_into_modules():
    class Normed(nn.Module):
        def __init__(self):
            self.idle, self.norm = nn.BatchNorm(), nn.BatchNorm()

        def forward(self, x):
            return self.norm(2 * x["a"])[:, 0]

    model = nn.Sequential([module := Normed()], dtype="float64")
    model.recompute_batch_norm({"a": X}, batch_size=None)
    assert_allclose(module.norm.running_mean, 2 * X.mean(0))
    assert_allclose(module.norm.running_var, 4 * X.var(0, ddof=1))


def test_folding_leaves_modules_the_weights_that_they_share():
    model = tied()
    folded = model.fold_batch_norm()
    first, dense, last = folded.layers
    assert first.dense is last.dense and first.dense is not dense
    assert_allclose(folded.predict(X), model.predict(X), atol=1e-12)

    model = everything()
    model.fit(PAIRS, loss=ENERGY, epochs=2)
    assert model.fold_batch_norm().evaluate(PAIRS) == pytest.approx(model.evaluate(PAIRS))


def test_a_module_for_one_size_of_batch_is_folded():
    class Numbered(nn.Module):
        def forward(self, x):
            return x + np.arange(12)[:, None]

    model = nn.Sequential([nn.Dense(3), nn.BatchNorm(), Numbered()], seed=0, dtype="float64")
    model.fit(X, Y, loss="mse")
    assert_allclose(model.fold_batch_norm().predict(X), model.predict(X), atol=1e-12)


def test_plots_take_modules():
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    model, monitor = everything(), nn.ActivationMonitor(PAIRS, layers=0)
    model.fit(PAIRS, loss=ENERGY, callbacks=[monitor])
    for layer, count in [(None, 9 + 15 + 9), (0, 9 + 15 + 9), ("0.twice", 9)]:
        (stairs,) = nn.plot.weight_histogram(model, layer=layer).patches
        assert stairs.get_data().values.sum() == count
    trace = model.trace(PAIRS)
    sizes = [np.sqrt(np.mean(d**2)) for d in (trace[0].dmix, trace["0.table"].dW)]
    assert_allclose(nn.plot.gradient_sizes(trace).lines[0].get_ydata()[:2], sizes)
    legend = nn.plot.activation_percentiles(monitor, 0, of="outputs").get_legend()
    assert [text.get_text()[:9] for text in legend.texts] == ["0['code']", "0['score'"]
    with pytest.raises(ValueError, match="plot.graph"):
        nn.plot.network(trace)
    plt.close("all")
