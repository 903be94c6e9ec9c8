"""Splits, curves, searches and diagnoses, and how all results of `analysis` show themselves."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection, neural_network
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastnn as nn
from fastnn import analysis
from fastnn.analysis import EdgeWarning, LogRange, Range

pytestmark = pytest.mark.filterwarnings(
    "ignore::fastnn.analysis.EdgeWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

problem = nn.datasets.Linear(rows=60, noise=1.0)
X, y = problem.sample(0)
MSE = "neg_mean_squared_error"


def mlp(**settings):
    return nn.MLPRegressor(**dict(hidden_layer_sizes=(6,), max_iter=27, solver="sgd") | settings)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(12, 60), min_size=2, max_size=4), st.integers(0, 8), st.integers(0, 8))
def test_a_split_deals_each_row_once_in_proportion(sizes, validation, test):
    labels = np.repeat(list("abcd")[: len(sizes)], sizes)
    parts = analysis.split(np.arange(len(labels)), labels, validation=validation, test=test)
    assert sorted(np.concatenate(parts[::2])) == list(range(len(labels)))
    assert (len(parts.X_val), len(parts.X_test)) == (validation, test)
    for rows, found in zip(parts[::2], parts[1::2], strict=True):
        np.testing.assert_array_equal(labels[rows], found)
        assert abs(np.sum(found == "a") - len(rows) * sizes[0] / len(labels)) < 2


def test_split_shares_and_refusals():
    rows = np.arange(1000)
    assert "990 training, 10 validation and 0 test" in repr(
        analysis.split(rows, rows, validation=0.01, test=0)
    )
    first, second = (analysis.split(rows, rows % 3, validation=size) for size in (5, 0.3))
    np.testing.assert_array_equal(first.X_test, second.X_test)
    for options, message in [
        (dict(validation=0.5, test=0.5), "too few for training"),
        (dict(validation=0.001), "less than one row"),
        (dict(stratify=True), "one class label"),
    ]:
        with pytest.raises(ValueError, match=message):
            analysis.split(X, y, **options)


def test_leave_one_out_matches_the_leverage_formula():
    A = np.column_stack([X, np.ones(60)])
    hat = A @ np.linalg.pinv(A)
    result = analysis.cross_validate(LinearRegression(), X, y, cv="loo")
    np.testing.assert_allclose(
        -result.validation_scores, ((y - hat @ y) / (1 - hat.diagonal())) ** 2
    )


def test_curves_match_scikit_learns():
    theirs = dict(cv=model_selection.KFold(3, shuffle=True, random_state=0), scoring=MSE)
    curve = analysis.validation_curve(Ridge(), X, y, parameter="alpha", values=[1, 999], cv=3)
    expected = model_selection.validation_curve(
        Ridge(), X, y, param_name="alpha", param_range=[1, 999], **theirs
    )
    np.testing.assert_allclose([curve.train_scores, curve.validation_scores], expected)
    assert curve.best == 1
    learning = analysis.learning_curve(Ridge(), X, y, sizes=[10, 40], cv=3)
    assert learning.sizes.tolist() == [10, 40]
    np.testing.assert_allclose(learning.validation_scores[1], expected[1][0])
    assert learning.validation_scores[0].mean() < learning.validation_scores[1].mean()


@pytest.mark.parametrize("kind", ["array", "sparse", "pandas", "polars"])
def test_tune_scores_on_your_validation_rows_and_refits_on_all(kind):
    if kind in ("pandas", "polars"):
        table = pytest.importorskip(kind).DataFrame(dict(zip("abcde", X.T, strict=True)))
        train, val = table[:40], table[40:][list("edcba")]
    else:
        table = scipy.sparse.csr_array(X) if kind == "sparse" else X
        train, val = table[:40], table[40:]
    search = analysis.tune(
        Ridge(tol=1e-12), train, y[:40], {"alpha": [500, 2]}, X_val=val, y_val=y[40:]
    )
    error = np.mean((Ridge(2).fit(X[:40], y[:40]).predict(X[40:]) - y[40:]) ** 2)
    assert search.best_params == {"alpha": 2} and search.best_score == pytest.approx(-error)
    np.testing.assert_allclose(search.best_estimator.coef_, Ridge(2).fit(X, y).coef_)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("library", [nn, neural_network])
@pytest.mark.parametrize("method", ["grid", "random", "halving"])
def test_a_diverged_trial_is_recorded(library, method):
    model = library.MLPRegressor(activation="identity", solver="sgd", max_iter=60, batch_size=8)
    search = analysis.tune(model, X, y, {"rate": [1e-6, 1e-2, 1e3]}, method=method)
    assert search.best_params["rate"] == search.best_estimator.learning_rate_init == 1e-2
    assert search.trials[-1]["status"] == "diverged" and np.isnan(search.trials[-1]["validation"])
    assert "1 diverged" in repr(search) and not search.edges


def test_failures_differ_from_divergence():
    with pytest.warns(FitFailedWarning, match="dropout"):
        search = analysis.tune(mlp(), X, y, {"dropout": [0.1, 1.5]})
    assert [trial["status"] for trial in search.trials] == ["ok", "failed"]
    with pytest.raises(nn.DivergenceError, match="every trial"):
        analysis.tune(mlp(activation="identity"), X, y, {"rate": [1e5, 1e6]})
    curve = analysis.validation_curve(
        mlp(activation="identity"), X, y, parameter="rate", values=[1e6, 1e-2]
    )
    assert np.isnan(curve.validation_scores[0]).all() and curve.best == 1e-2


def test_halving_gives_the_best_more_epochs_or_more_rows():
    space = {"rate": LogRange(1e-4, 1e-1)}
    trials = analysis.tune(mlp(), X, y, space, method="halving", trials=9).trials
    assert [trial["budget"] for trial in trials] == [27] + [9] * 3 + [3] * 9
    rates = [trial["parameters"]["rate"] for trial in trials]
    assert rates[0] == rates[1] and set(rates[1:4]) == set(rates[4:7])
    trials = analysis.tune(Ridge(), X, y, {"alpha": [1, 2, 3]}, method="halving", cv=2).trials
    assert [trial["budget"] for trial in trials] == [30, 20, 20, 20]
    search = analysis.tune(mlp(max_iter=8), X, y, space, method="halving", trials=3)
    assert search.best_estimator.max_iter == 8


def test_halving_scores_every_round_on_all_validation_rows():
    rows, fitted, scored = np.arange(300.0)[:, None], [], []

    def sizes(estimator, X, y):
        (scored if X.min() >= 290 else fitted).append(len(X))
        assert len(estimator.classes_) == 3
        return estimator.C

    labels = np.r_[2, np.arange(299) % 2]
    held_out = dict(X_val=rows[290:], y_val=labels[290:], scoring=sizes, method="halving")
    space = {"C": LogRange(1e-6, 1e-5)}
    search = analysis.tune(
        LogisticRegression(tol=1), rows[:290], labels[:290], space, trials=27, **held_out
    )
    assert scored == [10] * 40 and fitted == [20] * 27 + [32] * 9 + [96] * 3 + [290]
    assert search.best_score == max(trial["validation"] for trial in search.trials)


def test_the_courses_names_reach_into_a_pipeline():
    names = dict(
        width=[4], depth=[3], optimizer=["rmsprop"], epochs=[2], beta_2=[0.8], dropout=[0.1]
    )
    space = {f"mlpregressor__{name}": values for name, values in names.items()}
    best = analysis.tune(make_pipeline(StandardScaler(), mlp()), X, y, space).best_estimator[-1]
    assert (best.hidden_layer_sizes, best.n_iter_) == ((4, 4, 4), 2)
    assert isinstance(best.model_.optimizer, nn.RMSprop) and best.model_.optimizer.beta == 0.8


@pytest.mark.parametrize(
    ("values", "end"),
    [([100, 1000, 1e4], "lower"), ([1e-9, 1e-3], "upper"), (LogRange(100, 1e5), "lower")],
)
def test_the_edge_of_a_range_is_warned_of(values, end):
    y_val = y if end == "lower" else 0 * y  # against zeros, the stronger penalty wins
    with pytest.warns(EdgeWarning, match=f"alpha=.* {end} edge"):
        search = analysis.tune(Ridge(), X, y, {"alpha": values}, X_val=X, y_val=y_val)
    assert search.edges == {"alpha": end}


@pytest.mark.parametrize(
    ("settings", "name", "values", "message"),
    [
        (dict(solver="adam"), "momentum", [0, 0.9], "no effect with solver='adam'"),
        (dict(layers=[nn.Dense(2)]), "activation", ["relu", "tanh"], "given layers="),
        (dict(layers=[nn.Dense(2)]), "width", [1, 2], "given layers="),
    ],
)
def test_a_setting_that_would_be_ignored_is_not_varied(settings, name, values, message):
    model, sweep = mlp(**settings), dict(parameter=name, values=values)
    with pytest.raises(ValueError, match=message):
        analysis.tune(make_pipeline(model), X, y, {f"mlpregressor__{name}": values})
    with pytest.raises(ValueError, match=message):
        analysis.validation_curve(model, X, y, **sweep)
    with pytest.raises(ValueError, match=message):
        analysis.bias_variance_curve(model, X, y, sample=problem.sample, **sweep)


def test_one_setting_under_two_names_is_refused():
    with pytest.raises(ValueError, match="another name"):
        analysis.tune(mlp(), X, y, {"rate": [0.1], "learning_rate_init": [0.01, 0.001]})


def test_ranges_of_counts_give_whole_numbers():
    space = {"width": Range(2, 8), "batch_size": LogRange(8, 32)}
    search = analysis.tune(mlp(max_iter=2), X, y, space, trials=3)
    assert {type(v) for trial in search.trials for v in trial["parameters"].values()} == {int}


def test_ranges():
    rng = np.random.RandomState(0)
    drawn = np.log10([LogRange(1e-4, 1).rvs(rng) for _ in range(2000)])
    np.testing.assert_allclose(np.histogram(drawn, 4, (-4, 0))[0], 500, atol=70)
    assert {Range(1, 3, integer=True).rvs(rng) for _ in range(99)} == {1, 2, 3}
    search = analysis.tune(Ridge(), X, y, {"alpha": LogRange(0.01, 1, points=3)}, method="grid")
    assert {trial["parameters"]["alpha"] for trial in search.trials} == {0.01, 0.1, 1}
    with pytest.raises(ValueError, match="greater than 0"):
        LogRange(0, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(space={"width": [1]}), "width"),
        (dict(space={"alpha": 3}), "needs a list"),
        (dict(space={}), "must be a dict"),
        (dict(method="bayes"), "method"),
        (dict(cv=3, validation=0.1), "only one"),
        (dict(cv="all"), "cv must be"),
        (dict(X_val=X), "both"),
    ],
)
def test_tune_names_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        analysis.tune(Ridge(), X, y, **dict(space={"alpha": [1]}) | options)


@pytest.mark.parametrize(
    ("train", "validation", "target", "expected"),
    [
        (0.01, 0.11, None, "variance"),
        (0.15, 0.16, None, "bias"),
        (0.15, 0.30, None, "both"),
        (0.15, 0.30, 0.14, "variance"),
        (0.145, 0.15, 0.14, "neither"),
        (0.0, 0.0, None, "neither"),
    ],
)
def test_diagnose(train, validation, target, expected):
    result = analysis.diagnose(train, validation, target_error=target)
    assert result.problem == expected
    assert (result.advice[:1] == ["a wider or deeper network"]) == (expected in ("bias", "both"))
    assert ("dropout" in result.advice) == (expected in ("variance", "both"))


def test_progress_counts_every_fit(monkeypatch):
    bars = []

    class Bar:
        def __init__(self, total, **_):
            self.total, self.n = total, 0
            bars.append(self)

        def update(self):
            self.n += 1

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    monkeypatch.setattr("fastnn.analysis._work.tqdm", Bar)
    analysis.tune(Ridge(), X, y, {"alpha": [1, 2]}, cv=3)
    analysis.learning_curve(Ridge(), X, y, cv=2)
    analysis.bias_variance(Ridge(), X, y, sample=problem.sample, rounds=4)
    assert [(bar.n, bar.total) for bar in bars] == [(6, 6), (10, 10), (4, 4)]


def every_result():
    sine = nn.datasets.Sine()
    known = dict(sample=sine.sample, truth=sine.truth, rounds=3)
    yield analysis.bias_variance(Ridge(), sine.grid(7), **known), 7
    yield (
        analysis.bias_variance(LogisticRegression(), X, y > 0, X_train=X, y_train=y > 0, rounds=3),
        60,
    )
    yield analysis.ridge_bias_variance(X, X[:4], truth=problem.truth, noise_variance=1), 4
    yield (
        analysis.bias_variance_curve(
            Ridge(), sine.grid(), parameter="alpha", values=[0, 1, 99], **known
        ),
        3,
    )
    yield analysis.cross_validate(LogisticRegression(), X, y > 0), 5
    yield analysis.learning_curve(Ridge(), X, y, cv=2), 5
    yield (
        analysis.validation_curve(
            mlp(), X, y, parameter="hidden_layer_sizes", values=[(2,), (2, 2)], cv=2
        ),
        2,
    )
    yield analysis.tune(mlp(activation="identity"), X, y, {"rate": [0.01, 1e6]}), 2
    yield analysis.diagnose(0.1, 0.3), 1


def test_every_result_prints_pickles_tabulates_and_plots():
    pytest.importorskip("pandas")
    axes = pytest.importorskip("matplotlib.figure").Figure
    for result, rows in every_result():
        assert repr(result).startswith(type(result).__name__) and len(repr(result)) < 600
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert len(result.to_frame()) == rows
        ax = axes().subplots()
        assert result.plot(ax) is ax and ax.has_data() and ax.get_ylabel()
