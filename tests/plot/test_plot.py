"""Reads back what each plot drew, and compares it with numbers found another way."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastnn as nn

plt = pytest.importorskip("matplotlib.pyplot")

X, y = nn.datasets.Moons(rows=40).sample(0)


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def run():
    model = nn.models.mlp([6, 5], 2, dropout=0.5, seed=0)
    monitor = nn.ActivationMonitor(X, y)
    model.fit(X, y, loss="cross_entropy", epochs=3, validation_split=0.25, callbacks=[monitor])
    return model, monitor


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def boundary(ax):
    contours = [c for c in ax.collections if getattr(c, "filled", True) is False]
    return np.concatenate([path.vertices for c in contours for path in c.get_paths()])


def test_every_plot_draws_on_the_axes_given_or_on_new_ones(run):
    model, monitor = run
    calls = [
        (nn.plot.training_curves, model),
        (nn.plot.decision_boundary, model, X, y),
        (nn.plot.weight_histogram, model),
        (nn.plot.activation_percentiles, monitor),
        (nn.plot.gradient_sizes, monitor),
        (nn.plot.network, model),
    ]
    figure, axes = plt.subplots(1, len(calls))
    for (draw, *arguments), ax in zip(calls, axes, strict=True):
        assert draw(*arguments, ax=ax) is ax
        assert ax.has_data()
    figure.canvas.draw()
    assert len(plt.get_fignums()) == 1
    assert nn.plot.network(model).figure is not figure


def test_curves_count_epochs_from_one_and_mark_the_best():
    history = nn.History(loss=[4, 3, 2, 1], val_loss=[5, 3, 4, np.nan], val_accuracy=[1, 2, 4, 3])
    training, validation, best = nn.plot.training_curves(history).lines
    assert training.get_xydata().tolist() == [[1, 4], [2, 3], [3, 2], [4, 1]]
    assert validation.get_ydata()[:3].tolist() == [5, 3, 4]
    assert best.get_xydata().tolist() == [[2, 3]]
    assert nn.plot.training_curves(history, "accuracy").lines[-1].get_xydata().tolist() == [[3, 4]]
    history.best_epoch = 1  # early stopping's choice is the model that the user holds
    assert legend(nn.plot.training_curves(history))[-1] == "best epoch: 1"


def test_labelled_runs_have_a_colour_each_and_labels_stay_text():
    history = {"loss": [2, 1], "val_loss": [3, 2]}
    ax = nn.plot.training_curves(history, label=r"$\nosuch$")
    nn.plot.training_curves(history, label="other", ax=ax)
    assert [line.get_color() for line in ax.lines].count(ax.lines[0].get_color()) == 3
    ax.figure.canvas.draw()


@pytest.mark.parametrize("W", [[[1, -2]], [[0, 0], [1, -2]]], ids=["sigmoid", "softmax"])
def test_a_linear_model_has_its_line_as_boundary(W):
    model = nn.Sequential([nn.Dense(len(W))]).build((2,))
    model.layers[0].W = W
    ax = nn.plot.decision_boundary(model, X.tolist(), y)
    assert np.abs(boundary(ax) @ [1, -2]).max() < 1e-3
    assert np.array_equal(ax.collections[-1].get_offsets(), X[y == 1])


def test_the_true_boundary_of_xor_is_the_two_axes():
    xor = nn.datasets.Xor()
    ax = nn.plot.decision_boundary(xor.truth, xor.sample(0)[0])
    assert np.abs(boundary(ax)).min(axis=1).max() < 0.03


@pytest.mark.filterwarnings("error::UserWarning")
def test_boundary_of_an_estimator_with_named_columns_and_classes():
    pd = pytest.importorskip("pandas")
    from sklearn.linear_model import RidgeClassifier  # it has no probabilities

    table = pd.DataFrame(X, columns=["bill", "wing"])
    names = pd.Series(np.array(["a", "b", "c"])[np.digitize(X[:, 0], [-0.5, 0.5])])
    ax = nn.plot.decision_boundary(RidgeClassifier().fit(table, names), table, names)
    assert (ax.get_xlabel(), ax.get_legend_handles_labels()[1]) == ("bill", ["a", "b", "c"])


def test_histogram_counts_weights_but_not_biases():
    model = nn.Sequential([nn.Dense(2), nn.ReLU(), nn.Dense(2, init="zeros")]).build((2,))
    model.layers[0].W = [[-3, 0], [2, 3]]
    ax = nn.plot.weight_histogram(model, layer=0, bins=3)
    assert ax.patches[0].get_data().values.tolist() == [1, 1, 2]
    nn.plot.weight_histogram(model, bins=[-4, -1, 1, 4], label="all", ax=ax)
    assert ax.patches[1].get_data().values.tolist() == [1, 5, 2]
    assert legend(ax) == ["25% zero", "all: 62% zero"]


def test_percentiles_end_at_those_of_the_trained_layer(run):
    model, monitor = run
    lines = nn.plot.activation_percentiles(monitor, 1).lines
    Z = X @ model.layers[0].W.T + model.layers[0].b
    ends = np.array([line.get_xydata()[-1] for line in lines])
    assert ends[:, 1] == pytest.approx(np.percentile(Z, [15, 50, 85]), abs=1e-5)
    assert set(ends[:, 0]) == {model.steps}


def test_gradient_sizes_are_those_of_a_backward_pass():
    model = nn.models.mlp([4, 4], 2, batch_norm=True, seed=0)
    (line,) = nn.plot.gradient_sizes(model.trace(X, y, loss="cross_entropy")).lines
    model.backward(nn.CrossEntropy()(model.forward(X, training=True), y)[1])
    gradients = [layer.dW for layer in model.layers if isinstance(layer, nn.Dense)]
    expected = [np.linalg.norm(dW) / np.sqrt(dW.size) for dW in gradients]
    assert line.get_ydata() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("row", range(3))
def test_dropped_units_are_marked_and_lose_their_lines(run, row):
    trace = run[0].trace(X, y)
    first, second = trace[2].mask[row], trace[5].mask[row]
    ax = nn.plot.network(trace, row=row)
    dropped = [c.get_offsets() for c in ax.collections if c.get_label() == "dropped"]
    assert dropped[1][:, 1].tolist() == (2.5 - np.flatnonzero(~first)).tolist()
    lines = [len(c.get_segments()) for c in ax.collections if hasattr(c, "get_segments")]
    assert lines == [2 * first.sum(), first.sum() * second.sum(), second.sum() * 2]


def test_wide_layers_are_cut_and_say_so():
    ax = nn.plot.network(nn.models.mlp([100], 1).build((784,)), max_units=4)
    assert [text.get_text() for text in ax.texts] == ["+ 780 more", "+ 96 more"]


def test_what_cannot_be_drawn_is_refused_before_a_figure_opens(run):
    model, monitor = run
    images = nn.Sequential([nn.Conv2D(2, 3)]).build((8, 8, 1))
    for message, draw, *arguments in [
        ("no values of 'r2'", nn.plot.training_curves, model, "r2"),
        (r"shape \(rows, 2\)", nn.plot.decision_boundary, model, np.ones((4, 3))),
        ("NaN or infinity in row 1", nn.plot.decision_boundary, model, [[0, 0], [0, np.nan]]),
        ("one label for each", nn.plot.decision_boundary, model, X, y[1:]),
        ("not one of the model's classes", nn.plot.decision_boundary, model, X, y + 1),
        ("must return probabilities", nn.plot.decision_boundary, np.exp, X),
        ("no weights yet", nn.plot.weight_histogram, nn.models.mlp([2], 1)),
        ("did not watch layer 0", nn.plot.activation_percentiles, monitor, 0),
        ("recorded nothing", nn.plot.activation_percentiles, nn.ActivationMonitor(X)),
        ("give it y", nn.plot.gradient_sizes, nn.ActivationMonitor(X)),
        ("has a Conv2D layer", nn.plot.network, images),
    ]:
        with pytest.raises(ValueError, match=message):
            draw(*arguments)
    assert not plt.get_fignums()


def test_a_pipeline_is_drawn_as_the_network_at_its_end():
    mlp = nn.MLPClassifier((3,), tol=10, n_iter_no_change=1)
    pipeline = make_pipeline(StandardScaler(), mlp).fit(X, y)
    assert list(nn.plot.training_curves(pipeline).lines[0].get_ydata()) == mlp.history_["loss"]
    assert nn.plot.weight_histogram(pipeline).patches[0].get_data().values.sum() == 2 * 3 + 3


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_decision_boundary_matches_columns_by_name(library):
    table, points = (
        pytest.importorskip(library).DataFrame,
        np.random.default_rng(0).normal(size=(99, 2)),
    )
    a, b = points.T
    network = nn.Sequential([nn.Dense(1)], seed=0)
    fitting = dict(loss="binary_cross_entropy", optimizer=nn.Adam(0.1), epochs=30)
    network.fit(table({"a": a, "b": b}), a > 0, **fitting)
    estimator = nn.MLPClassifier((), solver="lbfgs", random_state=0).fit(
        table({"a": a, "b": b}), a > 0
    )
    for model in (network, estimator):
        ax = nn.plot.decision_boundary(model, table({"b": b, "a": a}), resolution=20)
        line = ax.collections[-1].get_paths()[0].vertices
        assert ax.get_ylabel() == "a" and abs(line[:, 1]).max() < 0.5 and np.ptp(line[:, 0]) > 3
