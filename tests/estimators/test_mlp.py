"""What the MLP estimators add to scikit-learn's, and the faults they leave out."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.metrics import f1_score

import fastnn as nn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 4))
labels = (X[:, :3] + rng.normal(size=(90, 3))).argmax(axis=1)
values = np.sin(X[:, 0]) + X[:, 1]


def classifier(**settings):
    defaults = dict(hidden_layer_sizes=(8, 8), max_iter=4, batch_size=16, random_state=0)
    return nn.MLPClassifier(**defaults | dict(learning_rate_init=0.02) | settings)


def regressor(**settings):
    return nn.MLPRegressor(**dict(hidden_layer_sizes=(8,), max_iter=4, random_state=0) | settings)


def assert_same_bits(a, b):
    np.testing.assert_array_equal(a.model_.predict(X), b.model_.predict(X))
    assert a.loss_curve_ == b.loss_curve_


@pytest.mark.parametrize("keep", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(
    "settings",
    [
        dict(dropout=0.2, batch_norm=True),
        dict(solver="sgd", learning_rate="invscaling"),
        dict(early_stopping=True, learning_rate_init=0.3),
        dict(early_stopping=True, scoring="loss", learning_rate_init=0.3, batch_norm=True),
    ],
)
def test_a_warm_start_equals_not_stopping(keep, settings):
    resumed = keep(classifier(max_iter=3, warm_start=True, **settings).fit(X, labels)).fit(
        X, labels
    )
    straight = classifier(max_iter=6, **settings).fit(X, labels)
    assert len(resumed.loss_curve_) == resumed.history_.epochs == 6
    assert resumed.validation_scores_ == straight.validation_scores_
    assert_same_bits(resumed, straight)


def test_three_partial_fits_equal_three_epochs():
    stepped = classifier(dropout=0.1)
    for _ in range(3):
        stepped.partial_fit(X, labels, classes=[0, 1, 2])
    assert_same_bits(stepped, classifier(dropout=0.1, max_iter=3).fit(X, labels))
    stepped.partial_fit(X[:20], np.zeros(20, int))
    with pytest.raises(ValueError, match="classes not in"):
        stepped.partial_fit(X[:20], np.full(20, 7))
    assert not hasattr(regressor(solver="lbfgs"), "partial_fit")


def test_epochs_run_together_equal_epochs_run_singly():
    settings = dict(max_iter=300, tol=1e-2, n_iter_no_change=4)
    together = classifier(**settings).fit(X, labels)
    assert together.history_.stopped_epoch == together.n_iter_ < 300
    assert_same_bits(together, classifier(callbacks=[nn.Callback()], **settings).fit(X, labels))


def test_string_labels_with_early_stopping():
    names = np.array(["a", "b", "c"], dtype=object)[labels]
    first, second = (classifier(early_stopping=True).fit(X, y) for y in (labels, names))
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))


def test_the_gradient_is_that_of_the_reported_loss_for_three_outputs():
    def one_step(shift):
        mlp = regressor(solver="sgd", momentum=0, alpha=0.5, learning_rate_init=1e-300)
        mlp.partial_fit(X, X[:, :3]).coefs_[0][1, 2] += shift
        before = mlp.coefs_[0][1, 2]
        mlp.set_params(learning_rate_init=1.0).partial_fit(X, X[:, :3])
        return mlp.loss_, before - mlp.coefs_[0][1, 2]

    slope = (one_step(1e-6)[0] - one_step(-1e-6)[0]) / 2e-6
    assert one_step(0)[1] == pytest.approx(slope, rel=1e-6)


def test_the_validation_split_is_stratified_and_keeps_a_lone_row():
    seen = []

    def remember(estimator, X, y):
        seen.append(np.bincount(y, minlength=3).tolist())
        return 0.0

    y = np.repeat([0, 1, 2], [60, 29, 1])
    classifier(early_stopping=True, scoring=remember, max_iter=1).fit(X, y)
    assert seen == [[6, 3, 0]]
    with pytest.raises(ValueError, match="3 rows leaves 2 for training and 1 for validation"):
        regressor(early_stopping=True).fit(X[:3], values[:3])


@pytest.mark.parametrize("scoring", [None, "loss", "f1_macro"])
def test_early_stopping_keeps_the_best_epoch_on_your_own_rows(scoring):
    mlp = classifier(early_stopping=True, scoring=scoring, batch_norm=True, max_iter=200)
    X_val, y_val = X[60:], labels[60:]
    mlp.fit(X[:60], labels[:60], X_val=X_val, y_val=y_val)
    measured = {
        None: mlp.score(X_val, y_val),
        "loss": mlp.predict_log_proba(X_val)[np.arange(30), y_val].mean(),
        "f1_macro": f1_score(y_val, mlp.predict(X_val), average="macro"),
    }
    assert mlp.t_ == 60 * mlp.n_iter_ and len(mlp.history_["val_loss"]) == mlp.n_iter_ < 200
    assert mlp.history_.best_epoch == np.argmax(mlp.validation_scores_) + 1 < mlp.n_iter_
    assert measured[scoring] == pytest.approx(max(mlp.validation_scores_))


@pytest.mark.filterwarnings("error::UserWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
def test_scorers_and_data_frames():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcd"))
    by_name = regressor(scoring="r2").fit(frame, values, X_val=frame, y_val=values)
    default = regressor().fit(frame, values, X_val=frame, y_val=values)
    assert by_name.validation_scores_ == pytest.approx(default.history_["val_r2"])


def test_callbacks_can_stop_training():
    stopper = nn.EarlyStopping(monitor="val_accuracy", patience=2)
    mlp = classifier(callbacks=[stopper], max_iter=99).fit(X, labels, X_val=X, y_val=labels)
    assert mlp.n_iter_ == mlp.history_.best_epoch + 2
    assert mlp.score(X, labels) == max(mlp.history_["val_accuracy"])


def test_class_weights_are_sample_weights():
    balanced = (len(labels) / 3 / np.bincount(labels))[labels]
    for class_weight, weights in [("balanced", balanced), ({1: 4.0}, 1 + 3.0 * (labels == 1))]:
        np.testing.assert_allclose(
            classifier(class_weight=class_weight).fit(X, labels).predict_proba(X),
            classifier().fit(X, labels, sample_weight=weights).predict_proba(X),
        )


def test_l1_is_scaled_like_alpha():
    settings = dict(solver="sgd", momentum=0, learning_rate_init=0.1, max_iter=1, alpha=0)
    start = regressor(**settings | dict(learning_rate_init=1e-300)).fit(X, values).coefs_[0]
    plain, sparse = (regressor(l1=l1, **settings).fit(X, values).coefs_[0] for l1 in (0, 2))
    np.testing.assert_allclose(plain - sparse, 0.1 * 2 / 90 * np.sign(start))


def test_absolute_error_finds_the_median():
    y = np.where(np.arange(90) < 10, 100.0, 1.0)
    mlp = regressor(loss="absolute_error", max_iter=2000, n_iter_no_change=np.inf)
    assert mlp.fit(0 * X, y).predict(0 * X[:1]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    "settings",
    [
        dict(solver="rmsprop", activation="gelu"),
        dict(solver="adagrad", learning_rate_init=0.1, dropout=[0.1, 0]),
        dict(solver="lbfgs", batch_norm=True),
        dict(loss=nn.CrossEntropy(label_smoothing=0.1)),
        dict(layers=[nn.Dense(8), nn.Tanh(), nn.Dense(2)]),
    ],
)
def test_other_settings_learn(settings):
    assert classifier(max_iter=40, **settings).fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.95


def test_layers_take_images_and_are_left_untouched():
    images = np.random.default_rng(0).integers(0, 3, (60, 6, 6, 1), dtype=np.uint8)
    y = np.arange(60) % 3
    images[np.arange(60), 2 * y] += 5
    layers = [nn.Conv2D(4, 3), nn.BatchNorm(), nn.ReLU(), nn.MaxPool2D(2)]
    mlp = classifier(layers=layers, max_iter=15).fit(images, y)
    assert mlp.score(images, y) == 1 and mlp.model_.dtype == np.float32
    assert [w.shape for w in mlp.coefs_] == [(3, 3, 1, 4), (36, 3)]
    assert layers[0].input_shape is None
    assert clone(mlp).fit(images, y).loss_curve_ == mlp.loss_curve_
    with pytest.raises(ValueError, match="channels"):
        clone(mlp).fit(images.transpose(0, 3, 1, 2), y)


@pytest.mark.parametrize(
    ("given", "dtype", "expected"),
    [("f4", None, "f4"), ("f8", None, "f8"), ("u1", None, "f8"), ("f8", "float32", "f4")],
)
def test_dtype(given, dtype, expected):
    data = abs(X).astype(given)
    mlp = regressor(dtype=dtype).fit(data, values)
    assert mlp.coefs_[0].dtype == mlp.predict(data).dtype == expected


@pytest.mark.parametrize("settings", [dict(early_stopping=True), dict(solver="lbfgs")])
def test_sparse_input_gives_the_same_bits(settings):
    dense = X * (X > 0)
    fits = [classifier(**settings).fit(x, labels) for x in (dense, scipy.sparse.csc_array(dense))]
    assert_same_bits(*fits)


def test_weights_can_be_written_and_assigned():
    mlp = regressor().fit(X, values)
    mlp.coefs_[1] = np.zeros((8, 1))
    mlp.intercepts_ = [np.zeros(8), [2.5]]
    assert set(mlp.predict(X)) == {2.5}
    with pytest.raises(ValueError, match="shapes"):
        mlp.coefs_ = [np.zeros((8, 4)), np.ones((8, 1))]
    assert set(mlp.predict(X)) == {2.5}


def test_divergence_names_the_epoch_and_keeps_finite_weights():
    mlp = regressor(solver="sgd", learning_rate_init=3.0, activation="identity", max_iter=99)
    with pytest.raises(nn.DivergenceError, match="learning_rate_init") as caught:
        mlp.fit(X, values)
    assert f"epoch {mlp.n_iter_ + 1}:" in str(caught.value)
    assert all(np.isfinite(w).all() for w in mlp.coefs_)


def test_ctrl_c_keeps_the_epochs_so_far():
    class Interrupt(nn.Callback):
        def on_epoch_end(self, model, history):
            if history.epochs == 2:
                raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        mlp = classifier(callbacks=[Interrupt()]).fit(X, labels)
    assert_same_bits(mlp, classifier(max_iter=2).fit(X, labels))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(dropout=1), "dropout"),
        (dict(dropout=[0.1]), "1 rates for 2"),
        (dict(hidden_layer_sizes=(0,)), "hidden_layer_sizes"),
        (dict(alpha=-1), "alpha"),
        (dict(solver="newton"), "solver"),
        (dict(batch_norm=True, batch_size=1), "batch of one row"),
        (dict(solver="lbfgs", dropout=0.5), "no dropout"),
        (dict(solver="lbfgs", l1=1.0), "but L2"),
        (dict(layers=[nn.Dense(3)], dropout=0.5), "in the list"),
        (dict(loss="mse"), "log_loss"),
        (dict(scoring="nonsense"), "scoring"),
        (dict(dtype="int8"), "dtype"),
        (dict(warm_start=True, hidden_layer_sizes=(3,)), "other layers"),
    ],
)
def test_a_refused_fit_says_why_and_loses_nothing(settings, message):
    mlp = classifier().fit(X, labels)
    before = mlp.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        mlp.set_params(**settings).fit(X if mlp.warm_start else X[:, :2], labels)
    np.testing.assert_array_equal(mlp.predict_proba(X), before)
    assert mlp.n_features_in_ == 4 and mlp.n_iter_ == len(mlp.loss_curve_) == 4


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_validation_scores_are_the_weighted_r2_that_evaluate_finds(loss):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(60, 3)), rng.random((60, 2)), rng.integers(3, size=60)
    mlp = nn.MLPRegressor(loss, (5,), early_stopping=True, n_iter_no_change=2, tol=1)
    mlp.fit(X, y, X_val=X, y_val=y, sample_weight_val=weights)
    best = max(mlp.validation_scores_)
    assert best == mlp.model_.evaluate(X, y, metrics="r2", sample_weight=weights)["r2"]
    assert best == pytest.approx(mlp.score(X, y, weights), rel=1e-5)
