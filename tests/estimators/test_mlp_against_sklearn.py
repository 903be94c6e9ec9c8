"""The MLP estimators beside scikit-learn's: its checks, its numbers and its tools."""

import inspect

import numpy as np
import pytest
from sklearn import neural_network
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastnn as nn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# Older MLPs of scikit-learn have no sample weights and no Poisson loss to compare with.
IS_RECENT = "loss" in neural_network.MLPRegressor().get_params()

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
TASKS = {
    "binary": ("MLPClassifier", np.where(X[:, 0] > X[:, 1], "yes", "no"), {}),
    "multiclass": ("MLPClassifier", X[:, :3].argmax(axis=1), {}),
    "multilabel": ("MLPClassifier", (X[:, :3] > 0).astype(int), {}),
    "regression": ("MLPRegressor", np.sin(X[:, 0]) + X[:, 1], {}),
    "poisson": ("MLPRegressor", rng.poisson(np.exp(X[:, :2] / 2)), {"loss": "poisson"}),
}


def fit_both(task, sample_weight=None, **settings):
    name, y, extra = TASKS[task]
    weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
    if (extra or weighted) and not IS_RECENT:
        pytest.skip("needs scikit-learn 1.7")
    settings = dict(hidden_layer_sizes=(7, 5), alpha=0.3, random_state=3, shuffle=False) | settings
    return [
        getattr(library, name)(**settings, **extra).fit(X, y, **weighted)
        for library in (nn, neural_network)
    ]


def assert_same_fit(ours, theirs, tolerance=1e-9):
    assert ours.n_iter_ == theirs.n_iter_
    for name in ("n_layers_", "n_outputs_", "out_activation_", "t_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.loss_ == pytest.approx(theirs.loss_, abs=tolerance)
    if hasattr(theirs, "loss_curve_"):
        np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=0, atol=tolerance)
    pairs = zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True)
    for mine, reference in pairs:
        np.testing.assert_allclose(mine, reference, rtol=0, atol=tolerance)
    if hasattr(ours, "classes_"):
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=tolerance)
    else:
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=10 * tolerance)


@parametrize_with_checks(
    [
        nn.MLPClassifier((20,), max_iter=60, learning_rate_init=0.01),
        nn.MLPRegressor(hidden_layer_sizes=(20,), max_iter=60, learning_rate_init=0.01),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_parameters_come_in_the_same_order_with_the_same_defaults(name):
    ours, theirs = (
        [(p.name, p.default, p.kind) for p in inspect.signature(cls).parameters.values()]
        for cls in (getattr(nn, name), getattr(neural_network, name))
    )
    ours = ours[1:] if ours[0][0] == "loss" and not IS_RECENT else ours
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "settings",
    [
        dict(solver="sgd", activation="relu"),
        dict(solver="sgd", activation="logistic", nesterovs_momentum=False),
        dict(solver="sgd", activation="identity", momentum=0),
        dict(solver="sgd", activation="tanh", learning_rate="invscaling", power_t=0.2),
        # The two place ε differently, so it is made too small to matter.
        dict(solver="adam", activation="relu", epsilon=1e-30, beta_1=0.8),
    ],
)
def test_same_trajectory(task, settings):
    assert_same_fit(
        *fit_both(task, max_iter=12, batch_size=20, learning_rate_init=0.01, **settings)
    )


def test_several_outputs_agree_once_alpha_and_the_rate_are_converted():
    settings = dict(solver="sgd", max_iter=8, random_state=0)
    ours = nn.MLPRegressor(alpha=0.3 / 3, learning_rate_init=0.01 * 3, **settings)
    theirs = neural_network.MLPRegressor(alpha=0.3, learning_rate_init=0.01, **settings)
    np.testing.assert_allclose(*(mlp.fit(X, X[:, :3]).predict(X) for mlp in (ours, theirs)))


def test_default_adam_stays_close():
    assert_same_fit(*fit_both("multiclass", max_iter=50, activation="tanh"), tolerance=1e-4)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_same_fit_with_sample_weights_on_the_full_batch(task, solver):
    weights = np.random.default_rng(1).uniform(0, 5, len(X))
    assert_same_fit(*fit_both(task, weights, solver=solver, max_iter=10, activation="tanh"))


@pytest.mark.parametrize("schedule", ["constant", "adaptive"])
@pytest.mark.parametrize("verbose", [False, True])
def test_stops_in_the_same_epoch_and_prints_the_same(schedule, verbose, capsys):
    settings = dict(solver="sgd", learning_rate=schedule, learning_rate_init=0.03, tol=3e-3)
    ours, theirs = fit_both("regression", n_iter_no_change=3, verbose=verbose, **settings)
    assert 5 < ours.n_iter_ < 200
    assert ours.best_loss_ == pytest.approx(theirs.best_loss_)
    assert_same_fit(ours, theirs)
    lines = capsys.readouterr().out.splitlines()
    assert bool(lines) == verbose and lines[: len(lines) // 2] == lines[len(lines) // 2 :]


def test_lbfgs_sums_chunks_to_the_same_gradient(monkeypatch):
    monkeypatch.setattr("fastnn._train.full_batch.CHUNK_ELEMENTS", 1)
    assert_same_fit(*fit_both("multiclass", solver="lbfgs", max_iter=10))


@pytest.mark.parametrize(
    ("settings", "category", "text"),
    [
        (dict(max_iter=2), ConvergenceWarning, r"Maximum iterations \(2\)"),
        (dict(max_iter=2, solver="lbfgs"), ConvergenceWarning, "lbfgs failed to converge"),
        (dict(batch_size=500, tol=9), UserWarning, "going to be clipped"),
    ],
)
def test_same_warnings(settings, category, text):
    for library in (nn, neural_network):
        with pytest.warns(category, match=text):
            library.MLPRegressor(**settings).fit(X, X[:, 0])


def test_pipeline_search_clone_and_calibration():
    X, y = load_iris(return_X_y=True)
    mlp = nn.MLPClassifier((16,), learning_rate_init=0.01, max_iter=80, random_state=0)
    grid = {"mlpclassifier__alpha": [1e-3, 1e4], "mlpclassifier__dropout": [0, 0.1]}
    search = GridSearchCV(make_pipeline(StandardScaler(), mlp), grid, cv=3).fit(X, y)
    assert search.best_params_["mlpclassifier__alpha"] == 1e-3 and search.best_score_ > 0.9
    assert CalibratedClassifierCV(clone(search.best_estimator_), cv=3).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("task", ["binary", "poisson"])
@pytest.mark.parametrize(
    "settings",
    [
        dict(solver="lbfgs"),
        dict(early_stopping=True, warm_start=True, batch_norm=True, dropout=0.1),
        dict(layers=[nn.Dense(3), nn.Tanh()], callbacks=[nn.EarlyStopping(monitor="loss")]),
    ],
)
def test_a_round_trip_through_skops(task, settings):
    skops, (name, y, extra) = pytest.importorskip("skops.io"), TASKS[task]
    mlp = getattr(nn, name)(max_iter=3, random_state=0, **settings, **extra).fit(X, y)
    data = skops.dumps(mlp)
    loaded = skops.loads(data, trusted=skops.get_untrusted_types(data=data))
    np.testing.assert_array_equal(loaded.predict(X), mlp.predict(X))
    assert loaded.history_ == mlp.history_ and loaded.history_.best_epoch == mlp.history_.best_epoch
    np.testing.assert_array_equal(*(x.fit(X, y).model_.predict(X) for x in (loaded, mlp)))
