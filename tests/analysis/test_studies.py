"""Studies on awkward data (rare classes, groups, typed tables), and studies that are cut short."""

import itertools
import threading
import time

import joblib
import narwhals.stable.v2 as nw
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context, get_config, model_selection
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import fastnn as nn
from fastnn import analysis
from fastnn._train.splitting import held_out_mask

pytestmark = pytest.mark.filterwarnings(
    "ignore::fastnn.analysis.EdgeWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

rare = (np.arange(300) >= 292).astype(int)
X = np.random.default_rng(0).normal(size=(300, 3)) + 3 * rare[:, None]
y = X @ [1.0, 2.0, 3.0]


class Spy(RegressorMixin, BaseEstimator):
    """Calls `watch` with what it is fitted to, and predicts zeros."""

    def __init__(self, watch=None, unused=0):
        self.watch, self.unused = watch, unused

    def fit(self, X, y, groups=None):
        self.watch(X, y, groups)
        self.rows_ = X
        return self

    def predict(self, X):
        return np.zeros(len(X))


@given(st.lists(st.integers(0, 9), min_size=1, max_size=12), st.integers(1, 80), st.floats(0, 1))
def test_held_out_rows_go_one_by_one_to_the_class_furthest_below_its_share(sizes, big, share):
    sizes = np.array([*sizes, big])
    classes, wanted = np.repeat(np.arange(len(sizes)), sizes), round(share * sizes.sum())
    exact, spare = sizes * (wanted / len(classes)), np.maximum(sizes - 1, 0)
    counts = np.minimum(exact.astype(int), spare)
    while counts.sum() < min(wanted, spare.sum()):
        counts[np.where(counts < spare, exact - counts, -np.inf).argmax()] += 1
    mask = held_out_mask(classes, wanted, np.random.default_rng(0))
    np.testing.assert_array_equal(np.bincount(classes, mask), counts)


@pytest.mark.parametrize("scoring", [None, "roc_auc", "neg_log_loss"])
def test_every_size_of_a_learning_curve_has_the_rare_class(scoring):
    curve = analysis.learning_curve(LogisticRegression(), X, rare, scoring=scoring)
    assert curve.sizes.tolist() == [24, 48, 96, 168, 240]
    assert np.isfinite(curve.validation_scores).all()
    whole = analysis.cross_validate(LogisticRegression(), X, rare, scoring=scoring)
    np.testing.assert_allclose(curve.validation_scores[-1], whole.validation_scores)


def test_a_learning_curves_rows_keep_the_classes_proportions():
    shares = analysis.learning_curve(
        LogisticRegression(), X, np.arange(300) < 75, scoring=lambda model, X, y: y.mean()
    )
    np.testing.assert_allclose(shares.train_scores, 0.25)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_folds_that_cannot_be_scored_are_skipped():
    options = dict(cv=10, scoring="roc_auc")
    result = analysis.cross_validate(LogisticRegression(), X, rare, **options)
    assert len(result.skipped_folds) == 2 and "2 skipped" in repr(result)
    assert result.mean == pytest.approx(np.nanmean(result.validation_scores)) and result.mean > 0.9
    search = analysis.tune(LogisticRegression(), X, rare, {"C": [1]}, **options)
    assert search.best_score == pytest.approx(result.mean)
    sweep = dict(parameter="C", values=[-1, 1])
    assert analysis.validation_curve(LogisticRegression(), X, rare, **sweep, **options).best == 1
    loss = analysis.cross_validate(LogisticRegression(), X, rare, cv=10, scoring="neg_log_loss")
    assert np.isfinite(loss.validation_scores).all()
    with pytest.raises(ValueError, match="has no r2"):
        analysis.cross_validate(Ridge(), X[:9], y[:9], cv="loo", scoring="r2")


def test_a_size_or_value_that_fails_leaves_a_gap_and_says_why():
    with pytest.warns(UserWarning, match="n_neighbors"):
        curve = analysis.learning_curve(KNeighborsRegressor(), X, y, sizes=[3, 50], cv=2)
    assert np.isnan(curve.validation_scores).tolist() == [[True, True], [False, False]]
    with pytest.warns(FitFailedWarning, match="alpha"):
        assert analysis.validation_curve(Ridge(), X, y, parameter="alpha", values=[-1, 1]).best == 1


def test_a_diverged_fold_is_not_skipped():
    def diverge(X, y, groups):
        if X[0, 0] != 0:
            raise FloatingPointError

    result = analysis.cross_validate(Spy(diverge), np.arange(9)[:, None], y[:9], cv=3)
    assert np.isnan(result.validation_scores).sum() == 1 and np.isnan(result.mean)


def test_a_best_trial_that_diverges_on_all_rows_gives_way_to_the_next():
    def diverge(X, y, groups):
        if len(X) == 300:
            raise FloatingPointError

    def prefer_it(model, X, y):
        return model.watch is diverge

    search = analysis.tune(Spy(), X, y, {"watch": [diverge, lambda *_: 0]}, scoring=prefer_it)
    assert [trial["status"] for trial in search.trials] == ["ok", "diverged"]
    assert search.best_estimator.watch is search.best_params["watch"] is not diverge


def test_a_round_with_one_class_predicts_it():
    rows = dict(X_train=X[250:293], y_train=rare[250:293], rounds=12)
    result = analysis.bias_variance(LogisticRegression(C=99), X[292:293], [1], **rows)
    assert set(result.predictions.ravel()) == {0, 1}


def test_a_value_that_diverges_does_not_end_a_sweep():
    mlp = nn.MLPRegressor(hidden_layer_sizes=(4,), activation="identity", solver="sgd", max_iter=9)
    rows = dict(X_test=X[:5], y_test=y[:5], X_train=X, y_train=y, rounds=3)
    with pytest.warns(FitFailedWarning, match="rate=1000000.0 has no result.*diverged"):
        curve = analysis.bias_variance_curve(mlp, parameter="rate", values=[1e6, 1e-3], **rows)
    assert curve.best == 1e-3 and np.isnan(curve.means["error"][0])
    alone = analysis.bias_variance(mlp, **rows)
    np.testing.assert_array_equal(curve.results[1].error, alone.error)
    with pytest.raises(nn.DivergenceError):
        analysis.bias_variance_curve(mlp, parameter="rate", values=[1e6, 1e7], **rows)


patients = np.arange(300) // 6
NAMES = [f"patient {number:02}" for number in patients]


def test_split_deals_whole_groups_and_shares_out_the_rare_class():
    sick = (patients < 5) & (np.arange(300) % 6 == 3)
    parts = analysis.split(patients, sick, groups=NAMES)
    assert [len(set(part)) for part in parts[::2]] == [30, 10, 10]
    assert [len(part) for part in parts[::2]] == [180, 60, 60]
    assert [part.sum() for part in parts[1::2]] == [3, 1, 1]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [3, "loo", model_selection.GroupShuffleSplit(2, random_state=0)])
def test_groups_stay_whole_and_reach_the_estimator(cv, routing):
    def watch(X, y, groups):
        np.testing.assert_array_equal(groups, X[:, 0])

    def shared(model, X, y):
        return np.isin(X, model[-1].rows_).mean()

    study = make_pipeline(Spy(watch)), patients[:36, None], y[:36]
    options = dict(groups=NAMES[:36], scoring=shared)
    sweep = dict(parameter="spy__unused", values=[0])
    with config_context(enable_metadata_routing=routing):
        for result in [
            analysis.cross_validate(*study, cv=cv, **options),
            analysis.learning_curve(*study, sizes=[0.5], cv=cv, **options),
            analysis.validation_curve(*study, **sweep, cv=cv, **options),
        ]:
            assert np.all(result.validation_scores == 0) and np.all(result.train_scores == 1)
        for more in [{}, dict(cv=cv, method="halving")]:
            assert (
                analysis.tune(*study, {"spy__unused": [0, 1, 2]}, **options, **more).best_score == 0
            )


def test_groups_that_cannot_be_kept_are_refused():
    for options, message in [
        (dict(groups=patients, cv=model_selection.ShuffleSplit(random_state=0)), "GroupKFold"),
        (dict(groups=[None, *NAMES[1:]]), "missing"),
        (dict(groups=patients[1:]), "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=message):
            analysis.cross_validate(Ridge(), X, y, **options)


def test_the_bootstrap_draws_whole_groups():
    drawn = []
    spy = Spy(lambda X, y, groups: drawn.append(np.bincount(X[:, 0], minlength=50)))
    rows = dict(X_train=patients[:, None], y_train=y, groups=NAMES, rounds=2)
    analysis.bias_variance(spy, [[0]], [0], **rows)
    assert np.all(np.array(drawn) % 6 == 0) and np.sum(drawn) == 600 and np.min(drawn) == 0


def with_stores(kind, stores):
    library = pytest.importorskip(kind.split()[0])
    numbers = [0.5] * len(stores)
    if kind.startswith("pandas"):
        stores = library.Categorical(stores, ordered="ordered" in kind)
        return library.DataFrame({"store": stores, "x": numbers})
    if kind == "pyarrow":
        return library.record_batch(
            {"store": library.array(stores).dictionary_encode(), "x": numbers}
        )
    stores = list(map(str, stores))
    stores = library.Series(stores, dtype=library.Enum(sorted(set(stores))))
    return library.DataFrame({"store": stores, "x": numbers})


@pytest.mark.parametrize("kind", ["pandas", "pandas ordered", "polars", "pyarrow"])
def test_tune_keeps_categoricals_whose_sets_differ(kind):
    train, val = with_stores(kind, [7, 3, 7]), with_stores(kind, [3, 12])
    search = analysis.tune(Spy(lambda *_: 0), train, y[:3], {"unused": [0]}, X_val=val, y_val=y[:2])
    stores = nw.from_native(search.best_estimator.rows_)["store"]
    assert stores.dtype in (nw.Categorical, nw.Enum)
    assert list(map(int, stores.to_list())) == [7, 3, 7, 3, 12]


def test_tune_keeps_numbers_beside_text_in_lists():
    search = analysis.tune(
        Spy(lambda *_: 0), [[1.5, "a"]], [0], {"unused": [0]}, X_val=[[2, "b"]], y_val=[0]
    )
    assert search.best_estimator.rows_ == [[1.5, "a"], [2, "b"]]


@pytest.mark.parametrize("kind", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.record_batch"])
def test_studies_match_columns_by_name(kind):
    make = getattr(pytest.importorskip(kind.split(".")[0]), kind.split(".")[1])
    abc, cba = (make({k: X[:, "abc".index(k)] for k in order}) for order in ("abc", "cba"))

    def studies(first, second):
        known = dict(truth=lambda X: np.asarray(X)[:, 0], noise_variance=1)
        rows = dict(X_train=first, y_train=first, rounds=2)
        yield analysis.ridge_bias_variance(first, second, lam=99, **known).bias
        yield analysis.bias_variance(Ridge(99), second, second, **rows).bias
        yield analysis.tune(
            Ridge(), first, first, {"alpha": [99]}, X_val=second, y_val=second
        ).best_score
        yield analysis.cross_validate(Ridge(), first, y).mean
        yield np.asarray(analysis.split(first, y).X_val)

    for named, plain in zip(studies(abc, cba), studies(X, X), strict=True):
        np.testing.assert_allclose(named, plain, atol=1e-12)


def test_workers_have_the_callers_configuration():
    seen = []
    spy = Spy(lambda *_: seen.append(get_config()["transform_output"]))
    with config_context(transform_output="polars"), joblib.parallel_config(backend="threading"):
        analysis.bias_variance(spy, X, y, X_train=X, y_train=y, rounds=2, n_jobs=2)
    assert seen == ["polars", "polars"]


@pytest.mark.parametrize(
    "study",
    [
        lambda model: analysis.bias_variance(model, X, y, X_train=X, y_train=y, n_jobs=2),
        lambda model: analysis.tune(model, X, y, {"unused": [1, 2, 3]}, n_jobs=2),
    ],
)
def test_ctrl_c_ends_the_fits_in_other_threads(study):
    calls, another_runs, running = itertools.count(), threading.Event(), set()

    def train_for_long(*_):
        if next(calls) == 0 and another_runs.wait(30):
            raise KeyboardInterrupt
        try:
            running.add(threading.get_ident())
            another_runs.set()
            for _ in range(3000):
                time.sleep(0.01)
        finally:
            running.discard(threading.get_ident())

    with joblib.parallel_config(backend="threading"), pytest.raises(KeyboardInterrupt):
        study(Spy(train_for_long))
    assert another_runs.is_set() and not running
