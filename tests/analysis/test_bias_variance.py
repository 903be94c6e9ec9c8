"""Bias and variance against closed forms, and on any number of workers."""

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor
from threadpoolctl import threadpool_info

import fastnn as nn
from fastnn import analysis

linear = nn.datasets.Linear(rows=25, noise=0.5, intercept=3.0, correlation=0.5)
X_fixed, y_fixed = linear.sample(0)
X_test, y_test = linear.sample(1, rows=12)
KNOWN = dict(sample=linear.sample, truth=linear.truth)


def small_mlp(**settings):
    return nn.MLPRegressor(**dict(hidden_layer_sizes=(6,), max_iter=5, batch_size=8) | settings)


@pytest.mark.parametrize("lam", [0, 8])
def test_the_simulation_converges_to_the_closed_form(lam):
    def new_labels(rng):
        return X_fixed, linear.truth(X_fixed) + rng.normal(0, 0.5, 25)

    rounds, model = 600, Ridge(lam) if lam else LinearRegression()
    found = analysis.bias_variance(
        model, X_test, sample=new_labels, truth=linear.truth, rounds=rounds
    )
    exact = analysis.ridge_bias_variance(
        X_fixed, X_test, truth=linear.truth, noise_variance=0.25, lam=lam
    )
    # Four standard errors of a normal sample's mean and variance.
    assert np.all(abs(found.bias - exact.bias) < 4 * np.sqrt(exact.variance / rounds))
    np.testing.assert_allclose(found.variance, exact.variance, rtol=4 * np.sqrt(2 / rounds))
    np.testing.assert_allclose(found.noise, 0.25, rtol=4 * np.sqrt(2 / (25 * rounds)))
    assert (abs(exact.bias).max() < 1e-12) == (lam == 0)  # least squares alone is unbiased


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 9), st.integers(1, 6), st.sampled_from([0, 0.1, 30]), st.booleans())
def test_the_closed_form_against_fits_to_unit_labels(rows, columns, lam, intercept):
    rng = np.random.default_rng(rows)
    X, points = rng.normal(1, size=(rows, columns)), rng.normal(size=(4, columns))
    model = (
        Ridge(lam, fit_intercept=intercept) if lam else LinearRegression(fit_intercept=intercept)
    )
    smoother = model.fit(X, np.eye(rows)).predict(points)
    truth, noise = (lambda X: np.sin(X[:, 0])), (lambda X: X[:, 0] ** 2)
    exact = analysis.ridge_bias_variance(
        X, points, truth=truth, noise_variance=noise, lam=lam, fit_intercept=intercept
    )
    np.testing.assert_allclose(exact.bias, smoother @ truth(X) - truth(points), atol=1e-8)
    np.testing.assert_allclose(exact.variance, smoother**2 @ noise(X), atol=1e-8)


def test_one_dense_unit_with_l2_is_ridge_regression():
    model = nn.Sequential([nn.Dense(1)], seed=0, dtype="float64")
    recipe = dict(loss="mse", optimizer=nn.SGD(0.1), regularizer=nn.L2(2 * 8), batch_size=None)
    model.fit(X_fixed, y_fixed, epochs=2000, **recipe)
    ridge = Ridge(8).fit(X_fixed, y_fixed)
    np.testing.assert_allclose(model.layers[0].W[0], ridge.coef_, atol=1e-9)
    np.testing.assert_allclose(model.layers[0].b, ridge.intercept_, atol=1e-9)


def test_the_bootstrap_says_bias_plus_noise_and_adds_up():
    result = analysis.bias_variance(
        DummyRegressor(), X_test, y_test, X_train=X_fixed, y_train=list(y_fixed), rounds=400
    )
    assert result.noise is None and "bias² + noise" in repr(result)
    np.testing.assert_allclose(result.error, ((result.predictions - y_test) ** 2).mean(axis=0))
    np.testing.assert_allclose(result.variance, y_fixed.var() / 25, rtol=0.25)


def test_columns_and_several_outputs():
    def sample(rng):
        X, y = linear.sample(rng)
        return X, np.column_stack([y, 2 * y])

    one = analysis.bias_variance(
        Ridge(), X_test, sample=linear.sample, truth=lambda X: linear.truth(X)[:, None], rounds=5
    )
    two = analysis.bias_variance(
        Ridge(), X_test, sample=sample, truth=lambda X: np.outer(linear.truth(X), [1, 2]), rounds=5
    )
    assert one.bias.shape == (12,)
    np.testing.assert_allclose(two.error, np.outer(one.error, [1, 4]))


class Echo(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.label_ = y[0]
        return self

    def predict(self, X):
        return np.full(len(X), self.label_)


@pytest.mark.parametrize("as_columns", [False, True])
def test_zero_one_loss_by_hand(as_columns):
    orders = iter([["a", "b"]] * 3 + [["b", "a"]])
    chance_of_b = np.array([0.1, 0.8])
    truth = np.column_stack([1 - chance_of_b, chance_of_b]) if as_columns else chance_of_b
    X = np.zeros((2, 1))
    result = analysis.bias_variance(
        Echo(), X, sample=lambda rng: (X, next(orders)), truth=lambda X: truth, rounds=4
    )
    assert result.prediction.tolist() == ["a", "a"] and result.bias.tolist() == [0, 1]
    np.testing.assert_allclose(result.variance, 0.25)
    np.testing.assert_allclose(result.noise, [0.1, 0.2])
    np.testing.assert_allclose(result.error, [0.75 * 0.1 + 0.25 * 0.9, 0.75 * 0.8 + 0.25 * 0.2])


def test_classifiers_against_probabilities_best_labels_and_test_labels():
    moons = nn.datasets.Moons()
    X, y = moons.sample(0, rows=2000)
    common = dict(estimator=DecisionTreeClassifier(), X_test=X, sample=moons.sample, rounds=30)
    chances, best = (
        analysis.bias_variance(**common, truth=f) for f in (moons.truth, moons.best_class)
    )
    labelled = analysis.bias_variance(**common, y_test=y)
    np.testing.assert_array_equal(chances.bias, best.bias)
    assert best.means["noise"] == pytest.approx(chances.means["noise"], abs=0.02)
    assert labelled.means["error"] == pytest.approx((labelled.predictions != y).mean())
    assert labelled.means["error"] == pytest.approx(chances.means["error"], abs=0.02)
    soft = analysis.bias_variance(
        **common | dict(estimator=LogisticRegression()), truth=moons.truth, loss="squared"
    )
    assert len(np.unique(soft.predictions)) > 100 and soft.means["bias²"] > soft.means["variance"]


def test_every_round_has_a_fresh_model():
    def same_rows(rng):
        return X_fixed, y_fixed

    options = dict(sample=same_rows, truth=linear.truth, rounds=3)
    used = small_mlp(warm_start=True, random_state=0, tol=99, n_iter_no_change=2).fit(
        X_fixed, y_fixed
    )
    result = analysis.bias_variance(used, X_test, **options)
    np.testing.assert_array_equal(result.predictions, [used.predict(X_test)] * 3)
    assert analysis.bias_variance(small_mlp(), X_test, **options).variance.min() > 0


def test_a_sweep_shows_the_trade_off_on_shared_training_sets():
    curve = analysis.bias_variance_curve(
        Ridge(), X_test, parameter="alpha", values=np.array([1, 10, 100]), rounds=40, **KNOWN
    )
    assert np.all(np.diff(curve.means["bias²"]) > 0) and curve.best == 1
    alone = analysis.bias_variance(Ridge(10), X_test, rounds=40, **KNOWN)
    np.testing.assert_array_equal(curve.results[1].predictions, alone.predictions)


def every_kind_of_study(n_jobs):
    X, y = linear.sample(2, rows=40)
    pipeline, options = make_pipeline(StandardScaler(), small_mlp(dropout=0.2)), dict(n_jobs=n_jobs)
    space = {"rate": analysis.LogRange(1e-3, 1e-1), "width": [3, 5]}
    search = analysis.tune(
        small_mlp(max_iter=9), X, y, space, method="halving", trials=4, **options
    )
    return [
        *(
            analysis.bias_variance(model, X_test, rounds=5, **KNOWN, **options).predictions
            for model in (small_mlp(), pipeline, ExtraTreeRegressor())
        ),
        analysis.learning_curve(
            pipeline, X, y, sizes=[0.5, 1.0], cv=2, **options
        ).validation_scores,
        [trial["validation"] for trial in search.trials],
        search.best_estimator.predict(X),
    ]


def assert_same_numbers(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_same_numbers_for_any_n_jobs():
    assert_same_numbers(every_kind_of_study(1), every_kind_of_study(2))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_same_numbers_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    local = dict(
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, **local
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        with joblib.parallel_config(backend="dask"):
            on_cluster = every_kind_of_study(-1)
            before = tasks_run(client)
            analysis.bias_variance(small_mlp(), X_test, rounds=5, n_jobs=-1, **KNOWN)
        assert tasks_run(client) > before > 0
    assert_same_numbers(every_kind_of_study(1), on_cluster)


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


class CountThreads(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.threads_ = max(nn.get_num_threads(), *(p["num_threads"] for p in threadpool_info()))
        return self

    def predict(self, X):
        return np.full(len(X), self.threads_)


def test_each_job_gets_one_thread_and_the_caller_gets_its_own_back():
    before = nn.get_num_threads(), threadpool_info()
    with joblib.parallel_config(backend="threading"):
        result = analysis.bias_variance(CountThreads(), X_test, rounds=4, n_jobs=2, **KNOWN)
    assert set(result.prediction) == {1}
    assert (nn.get_num_threads(), threadpool_info()) == before


def test_ctrl_c_in_one_fit_ends_the_study():
    class Interrupt(nn.Callback):
        def on_epoch_end(self, model, history):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        analysis.bias_variance(small_mlp(callbacks=[Interrupt()]), X_test, **KNOWN)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(sample=None), "either sample"),
        (dict(truth=None), "either truth"),
        (dict(truth=lambda X: np.zeros(3)), "each of 12 rows"),
        (dict(truth=lambda X: X), "y has shape"),
        (dict(rounds=1), "at least 2"),
        (dict(loss="0-1"), "needs a classifier"),
        (dict(loss="hinge"), "loss must be"),
        (dict(noise_variance=-1), "not negative"),
        (dict(estimator=nn.Sequential([nn.Dense(1)])), "layers="),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        analysis.bias_variance(**dict(estimator=Ridge(), X_test=X_test) | KNOWN | options)
