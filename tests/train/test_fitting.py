"""Stopping, resuming, validation, metrics and what the history holds."""

import copy
import pickle

import numpy as np
import pytest
from model_helpers import EachEpoch, classifier, fitted, labelled, state
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import fastnn as nn

X, y = labelled()


def scripted(values):
    """A callback that puts these validation losses in place of the real ones."""

    def overwrite(model, history):
        history["val_loss"][-1] = values[history.epochs - 1]

    return dict(epochs=len(values), validation_data=(X, y)), EachEpoch(overwrite)


def stopped(values, **settings):
    options, script = scripted(values)
    return fitted(X, y, callbacks=[script, nn.EarlyStopping(**settings)], **options)


def test_the_best_epoch_is_restored_even_when_patience_does_not_run_out():
    model, expected = stopped([5, 3, 4, 4.5], patience=10), fitted(X, y, epochs=2)
    assert (model.history.best_epoch, model.history.stopped_epoch) == (2, None)
    assert_array_equal(state(model), state(expected))
    assert_array_equal(state(fitted(X, y, model)), state(fitted(X, y, expected)))


def test_evaluating_the_restored_model_gives_the_best_loss(backend):
    validation = X, (y + 1) % 3  # learning y makes this worse
    options = dict(epochs=8, optimizer=nn.Adam(0.05), validation_data=validation)
    model = fitted(X, y, classifier(backend=backend), callbacks=[nn.EarlyStopping()], **options)
    losses = model.history["val_loss"]
    assert model.evaluate(*validation)["loss"] == min(losses) < losses[-1]


@pytest.mark.parametrize(
    "values, settings, last",
    [
        ([1, 2, 2, 2], dict(patience=2), 3),
        ([1, 1, 1, 1], dict(patience=2), 3),
        ([3, 4, 2, 4, 4, 1], dict(patience=2), 5),
        ([1, 0.99, 0.98, 0.1], dict(patience=2, min_delta=0.1), 3),
        ([1, 2, 1, 3], dict(patience=1, mode="max"), 3),
        ([1, np.nan, np.nan, 0], dict(patience=2), 3),
    ],
)
def test_patience(values, settings, last):
    model = stopped(values, restore_best=False, **settings)
    assert model.history.epochs == model.history.stopped_epoch == last
    assert_array_equal(state(model), state(fitted(X, y, epochs=last)))


def test_one_early_stopping_serves_many_models():
    stopping = nn.EarlyStopping(patience=1)
    for values, best in (([1, 2], 1), ([9, 8, 9], 2)):
        options, script = scripted(values)
        assert fitted(X, y, callbacks=[script, stopping], **options).history.best_epoch == best


def test_a_plateau_reduces_the_rate_down_to_its_floor():
    options, script = scripted([1] * 6)
    rates, plateau = [], nn.ReduceLROnPlateau(patience=2, factor=0.5, min_lr=0.03)
    note = EachEpoch(lambda model, history: rates.append(model.learning_rate))
    model = fitted(X, y, optimizer=nn.SGD(0.1), callbacks=[script, plateau, note], **options)
    assert rates == pytest.approx([0.1, 0.1, 0.05, 0.05, 0.03, 0.03])
    by_schedule = nn.SGD(lambda step: [0.1, *rates][step // 4])
    assert_allclose(state(model), state(fitted(X, y, optimizer=by_schedule, epochs=6)), atol=1e-6)
    assert fitted(X, y, model).learning_rate == pytest.approx(0.03)
    assert fitted(X, y, model, optimizer=nn.SGD(0.2)).learning_rate == 0.2


def test_callbacks_can_use_the_model_at_every_point(capsys):
    seen = []

    class Watch(nn.Callback):
        def on_fit_start(self, model, history):
            history["extra"] = []
            self.on_fit_end(model, history)

        def on_epoch_end(self, model, history):
            history["extra"].append(model.evaluate(X, y)["loss"])
            return history.epochs == 2

        def on_fit_end(self, model, history):
            seen.append((model.evaluate(X, y)["loss"], model.learning_rate))

    model = fitted(X, y, callbacks=[Watch()], epochs=5, verbose=1)
    first = classifier().evaluate(X, y, loss="cross_entropy")["loss"]
    assert seen == [(first, 1e-3), (model.history["extra"][1], 1e-3)]
    assert_array_equal(state(model), state(fitted(X, y)))
    assert "epoch 2/5" in capsys.readouterr().err


def test_nothing_is_printed_by_default(capsys):
    fitted(X, y)
    assert capsys.readouterr() == ("", "")


def held_out(labels, share, seed=0, loss="cross_entropy"):
    """The validation rows, seen through a metric on a model that copies each row's number."""
    rows, seen = np.arange(len(labels))[:, None], []
    ones = nn.Dense(4 if loss == "cross_entropy" else 1, init=lambda shape, rng: np.ones(shape))
    nn.Sequential([ones], seed=seed).fit(
        rows,
        labels,
        loss=loss,
        optimizer=nn.SGD(0),
        validation_split=share,
        metrics=[lambda y, out: seen.append(out.reshape(len(out), -1)[:, 0].astype(int)) or 0],
    )
    assert sorted(np.concatenate(seen)) == list(range(len(labels)))
    return seen[1]


def test_the_validation_split_is_stratified_and_random():
    labels = np.repeat([0, 1, 2, 3], [50, 30, 19, 1])
    splits = [held_out(labels, 0.2, seed) for seed in range(40)]
    assert all(np.bincount(labels[rows], minlength=4).tolist() == [10, 6, 4, 0] for rows in splits)
    assert set(np.concatenate(splits)) == set(range(99))
    assert_array_equal(held_out(labels, 0.2), splits[0])
    assert 99 not in held_out(labels, 0.9)
    assert (labels > 1)[held_out(labels > 1, 0.2, loss="binary_cross_entropy")].sum() == 4
    assert np.ptp(held_out(np.arange(100.0), 0.2, loss="mse")) > 50


def test_too_few_rows_to_split():
    with pytest.raises(ValueError, match="of 3 rows leaves 3 for training and 0 for validation"):
        fitted(X[:3], y[:3], validation_split=0.1)


def test_held_out_rows_do_not_reach_training():
    rows, weights = held_out(y, 0.25), 1.0 + np.arange(60)
    rest = np.setdiff1d(np.arange(60), rows)
    options = dict(regularizer=nn.L2(1), metrics=["accuracy"])
    split = fitted(X, y, validation_split=0.25, sample_weight=weights, **options)
    given = (X[rows], y[rows], weights[rows])
    explicit = fitted(
        X[rest], y[rest], validation_data=given, sample_weight=weights[rest], **options
    )
    assert_allclose(state(split), state(explicit), atol=1e-6)
    assert_allclose(list(split.history.values()), list(explicit.history.values()), atol=1e-6)


def through_a_file(model, folder):
    model.save(folder / "model.safetensors")
    return nn.load(folder / "model.safetensors")


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda model, folder: model,
        lambda model, folder: pickle.loads(pickle.dumps(model)),
        lambda model, folder: copy.deepcopy(model),
        through_a_file,
    ],
    ids=["same", "pickle", "deepcopy", "file"],
)
def test_two_epochs_and_two_more_equal_four(duplicate, backend, tmp_path):
    recipe = dict(optimizer=nn.Adam(nn.OneCycle(0.05, 12)), regularizer=nn.L2(0.5))
    straight = fitted(X, y, classifier(backend=backend), epochs=4, validation_split=0.2, **recipe)
    halfway = fitted(X, y, classifier(backend=backend), validation_split=0.2, **recipe)
    resumed = duplicate(halfway, tmp_path)
    history = resumed.fit(X, y, epochs=2, batch_size=16, validation_split=0.2)
    assert_array_equal(state(resumed), state(straight))
    assert history == {name: values[2:] for name, values in straight.history.items()}


def test_reset_and_seeds():
    model = fitted(X, y, optimizer=nn.RMSprop(), regularizer=nn.L2(1))
    model.reset()
    assert (model.steps, model.loss, model.optimizer, model.regularizer) == (0, None, None, None)
    assert_array_equal(state(fitted(X, y, model)), state(fitted(X, y)))
    unseeded = fitted(X, y, classifier(seed=None))
    assert not np.array_equal(state(unseeded), state(model))
    assert_array_equal(state(unseeded), state(fitted(X, y, classifier(seed=unseeded.seed))))


def test_the_history_has_a_value_for_each_epoch_and_the_penalty_apart():
    options = dict(regularizer=nn.L2(9), metrics=["accuracy"], validation_data=(X[:20], y[:20]))
    model = fitted(X, y, epochs=3, **options)
    history, scores = model.history, model.evaluate(X[:20], y[:20])
    assert list(history) == ["loss", "penalty", "accuracy", "val_loss", "val_accuracy"]
    assert {len(values) for values in history.values()} == {3}
    assert scores == {"loss": history["val_loss"][-1], "accuracy": history["val_accuracy"][-1]}
    expected = metrics.log_loss(y[:20], model.predict_proba(X[:20]), labels=[0, 1, 2])
    assert scores["loss"] == pytest.approx(expected, rel=1e-5)
    pytest.importorskip("pandas")
    assert history.to_frame().loc[3, "penalty"] == history["penalty"][2]


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("weights", [None, np.arange(60)])
def test_regression_metrics_are_scikit_learns(outputs, weights):
    targets = 1e7 + X[:, :outputs].squeeze()  # far from zero, where sums of squares cancel
    model = nn.Sequential([nn.Dense(outputs)], seed=0, dtype="float64").build((5,))
    model.layers[0].b += 1e7
    theirs = dict(
        mse=metrics.mean_squared_error, mae=metrics.mean_absolute_error, r2=metrics.r2_score
    )
    scores = model.evaluate(X, targets, loss="mse", metrics=list(theirs), sample_weight=weights)
    for name, metric in theirs.items():
        assert scores[name] == pytest.approx(
            metric(targets, model.predict(X), sample_weight=weights)
        )
    own = model.evaluate(
        X, targets, loss="mse", metrics={"own": lambda y, out: abs(y - out).mean()}
    )
    assert own["own"] == pytest.approx(theirs["mae"](targets, model.predict(X)))


def own_logistic_loss(out, y):
    return nn.BinaryCrossEntropy()(out, y)


@pytest.mark.parametrize(
    "outputs, loss, targets",
    [
        (3, "cross_entropy", y),
        (1, "binary_cross_entropy", y > 0),
        (1, own_logistic_loss, y > 0),
        (2, "binary_cross_entropy", X[:, :2] > 0),
    ],
)
def test_accuracy_classes_and_probabilities_agree(outputs, loss, targets):
    model = nn.Sequential([nn.Dense(outputs)], seed=0)
    history = model.fit(X, targets, loss=loss, optimizer=nn.SGD(1), epochs=20, metrics="accuracy")
    classes, p = model.predict_classes(X), model.predict_proba(X)
    assert history["accuracy"][-1] == pytest.approx(np.mean(classes == targets))
    assert history["accuracy"][-1] > 0.8
    assert_array_equal(classes, p.argmax(axis=1) if outputs == 3 else p.squeeze() > 0.5)


def test_a_whole_number_weight_is_a_repeated_row(backend):
    counts = np.arange(60) % 4
    models = [nn.Sequential([nn.Dense(3)], seed=0, dtype="float64", backend=backend) for _ in "ab"]
    fitted(X, y, models[0], batch_size=None, sample_weight=counts * 1000)
    fitted(X.repeat(counts, axis=0), y.repeat(counts), models[1], batch_size=None)
    assert_allclose(*map(state, models), atol=1e-12)
