"""Studies deal whole fits to threads unasked, where that is safe, and find the same numbers."""

import signal
import threading
import warnings
from contextlib import nullcontext

import joblib
import numpy as np
import pytest
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fastnn as nn
from fastnn import analysis
from fastnn.analysis import _dealing
from fastnn.estimators._mlp_epochs import Epochs

PROBLEM = nn.datasets.Sine(rows=40)
X, y = PROBLEM.sample(np.random.default_rng(0))
MAIN = {threading.main_thread()}

pytestmark = pytest.mark.filterwarnings("ignore:the best trial has")


def mlp(**settings):
    return nn.MLPRegressor(**dict(hidden_layer_sizes=(6,), max_iter=9) | settings)


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(_dealing, "get_num_threads", lambda: 2)


@pytest.fixture
def fitted_in(two_cores, monkeypatch):
    """The threads that have trained. Even the smallest fit counts as worth dealing."""
    seen, run = set(), Epochs.run
    for name in "PYTHON_PER_FIT", "PYTHON_PER_VALIDATION", "PYTHON_PER_LOOK_AT_LOSS":
        monkeypatch.setattr(_dealing, name, 0)
    monkeypatch.setattr(Epochs, "run", lambda *x: seen.add(threading.current_thread()) or run(*x))
    return seen


def cross_validate(model, **options):
    return analysis.cross_validate(model, X, y, **options).validation_scores


def learning_curve(model, **options):
    return analysis.learning_curve(model, X, y, sizes=[0.7, 1.0], cv=2, **options).train_scores


def validation_curve(model, **options):
    sweep = dict(parameter="rate", values=[0.01, 0.1], cv=2)
    return analysis.validation_curve(model, X, y, **sweep, **options).validation_scores


def tune(model, space=None, **options):
    space = space or {"rate": analysis.LogRange(1e-3, 0.1), "width": [3, 5]}
    search = analysis.tune(model, X, y, space, trials=4, refit=False, **options)
    return [trial["validation"] for trial in search.trials]


def halve(model, **options):
    return tune(model, method="halving", **options)


def bias_variance(model, sample=PROBLEM.sample, rounds=4, **options):
    given = dict(sample=sample, truth=PROBLEM.truth, rounds=rounds)
    return analysis.bias_variance(model, PROBLEM.grid(), **given, **options).predictions


@pytest.mark.parametrize(
    "study", [cross_validate, learning_curve, validation_curve, tune, halve, bias_variance]
)
def test_every_study_deals_its_fits_and_finds_the_bits_of_one_job(study, fitted_in):
    model, filters = mlp(early_stopping=True, dropout=0.1), warnings.filters[:]
    dealt = study(model)
    assert fitted_in and not fitted_in & MAIN and warnings.filters == filters
    fitted_in.clear()
    np.testing.assert_array_equal(study(model, n_jobs=1), dealt)
    assert fitted_in == MAIN


@pytest.mark.parametrize("config", [{}, {"n_jobs": 1}, {"backend": "sequential"}])
def test_scalers_go_along_unless_joblib_is_told_otherwise(config, fitted_in):
    with joblib.parallel_config(**config) if config else nullcontext():
        cross_validate(make_pipeline(StandardScaler(), mlp()))
    assert (fitted_in == MAIN) == bool(config)


def own_loss(out, y):
    return nn.MSE()(out, y)


class OwnFolds(KFold):
    pass


@pytest.mark.parametrize(
    "study",
    [
        lambda: cross_validate(mlp(), scoring=lambda model, X, y: 0.0),
        lambda: cross_validate(mlp(), cv=OwnFolds(2)),
        lambda: cross_validate(mlp(callbacks=[nn.Callback()])),
        lambda: cross_validate(make_pipeline(FunctionTransformer(np.sin), mlp())),
        lambda: tune(mlp(), scoring=lambda model, X, y: 0.0),
        lambda: tune(mlp(), {"loss": ["huber", own_loss]}),
        lambda: bias_variance(mlp(loss=own_loss)),
    ],
)
def test_a_users_code_keeps_the_study_in_the_calling_thread(study, fitted_in):
    study()
    assert fitted_in == MAIN


def test_training_sets_are_drawn_in_the_calling_thread(fitted_in):
    drawn_in = set()

    def sample(rng):
        drawn_in.add(threading.current_thread())
        return PROBLEM.sample(rng)

    assert len(bias_variance(mlp(max_iter=1), sample, rounds=131)) == 131
    assert drawn_in == MAIN and not fitted_in & MAIN


@pytest.mark.parametrize(
    ("shape", "settings", "fits", "threads"),
    [
        ((2000, 20), {}, 5, 2),
        ((2000, 20), {}, 1, 1),
        ((50, 2), {}, 5, 1),  # mostly Python
        ((2000, 500), {"hidden_layer_sizes": 500}, 3, 1),  # one such fit fills both cores
        ((2000, 500), {"hidden_layer_sizes": 500}, 4, 2),
        ((10**6, 100), {}, 4, 1),  # each fit would copy the rows
        ((2000, 20), {"max_iter": "many"}, 5, 1),
    ],
)
def test_fits_are_dealt_only_where_that_pays(shape, settings, fits, threads, two_cores):
    models, rows = [nn.MLPRegressor(**settings)], np.broadcast_to(0.0, shape)
    assert _dealing.threads_to_deal(models, rows, fits, None) == threads


@pytest.mark.parametrize("study", [cross_validate, tune, bias_variance])
def test_ctrl_c_ends_the_threads_and_leaves_the_warning_filters(study, fitted_in, monkeypatch):
    both_train, run, filters = threading.Barrier(2), Epochs.run, warnings.filters[:]

    def interrupted(*arguments):
        fitted_in.add(threading.current_thread())
        if both_train.wait(30) == 0:
            signal.raise_signal(signal.SIGINT)
        run(*arguments)

    monkeypatch.setattr(Epochs, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        study(mlp(max_iter=10**8, n_iter_no_change=10**8))
    assert len(fitted_in) == 2 and not any(thread.is_alive() for thread in fitted_in)
    assert warnings.filters == filters and joblib.effective_n_jobs(None) == 1
