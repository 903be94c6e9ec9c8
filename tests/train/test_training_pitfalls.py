"""Ordinary ways to use `fit` that must not go wrong silently, each beside an innocent one."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_helpers import EachEpoch, classifier, fitted, labelled, state
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn
from fastnn._train.timetable import Batches

X, y = labelled()


class Spy(nn.Layer):
    def __init__(self, batches):
        self.note = batches.append

    def forward(self, x, training):
        if training:
            self.note(x[:, 0].copy())
        return x


def batches_of(rows, **options):
    batches, numbers = [], np.arange(rows)[:, None] / 1024
    nn.Sequential([Spy(batches), nn.Dense(1)]).fit(numbers, numbers, loss="mse", **options)
    assert_array_equal(np.sort(np.concatenate(batches)), numbers[:, 0])
    return list(map(len, batches))


def test_a_tiny_last_batch_is_shared_out_when_shuffling():
    assert batches_of(66) == [22, 22, 22]
    assert batches_of(98) == [25, 25, 24, 24]
    assert batches_of(66, shuffle=False) == [32, 32, 2]
    assert batches_of(64) == [32, 32]
    assert batches_of(60) == [32, 28]


@given(st.integers(2, 500), st.integers(2, 500), st.sampled_from([1, 2]))
def test_batches_cover_the_rows_and_none_is_tiny(rows, size, fewest):
    size = min(size, rows)
    batches = Batches.of(rows, size, fewest, even_out=True)
    starts, sizes = (f(np.arange(batches.total)) for f in (batches.starts, batches.sizes))
    assert_array_equal([*starts, rows], [0, *np.cumsum(sizes)])
    assert sizes.min() >= max(fewest, size / 2) and sizes.max() <= size + fewest - 1
    assert batches.total == -(-rows // size) - (rows % size == 1 and fewest == 2)


def test_the_loss_of_uneven_batches_is_the_mean_over_rows(backend):
    model = nn.Sequential([nn.Dense(3)], seed=0, dtype="float64", backend=backend)
    fitted(X, y, model, optimizer=nn.SGD(0), batch_size=14, epochs=1)
    assert model.history["loss"][0] == pytest.approx(model.evaluate(X, y)["loss"], rel=1e-12)


@pytest.mark.parametrize("batch_norm", [False, True])
def test_a_few_more_rows_cost_no_accuracy(batch_norm):
    images, digits, *test = nn.datasets.load_digits()

    def accuracy(rows, seed):
        model = nn.models.mlp([64], 10, batch_norm=batch_norm, seed=seed)
        options = dict(optimizer=nn.SGD(0.5), epochs=10, batch_size=32)
        return fitted(images[:rows], digits[:rows], model, **options).evaluate(*test)["accuracy"]

    whole, *others = (np.mean([accuracy(n, s) for s in range(6)]) for n in (640, 642, 648, 656))
    assert min(others) > whole - 0.01


def with_column(value, spread=0.0):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(640, 4))
    target = inputs @ [1, -1, 0.5, 0] + rng.normal(0, 0.2, 640)
    return np.column_stack([inputs, value + spread * rng.normal(size=640)]), target


def normalizing_first():
    return nn.Sequential([nn.BatchNorm(), nn.Dense(16), nn.ReLU(), nn.Dense(1)], seed=0)


def normalizing_later():
    return nn.models.mlp([16], 1, batch_norm=True, seed=0)


FAR = {
    "a date": (normalizing_first, *with_column(20240131)),
    "a year": (normalizing_later, *with_column(2024)),
    "years": (normalizing_later, *with_column(2024, 3)),
    "a pressure": (normalizing_later, *with_column(101325)),
    "hundreds": (normalizing_later, *with_column(300)),
}


@pytest.mark.parametrize("name", FAR)
def test_inference_statistics_suit_a_column_far_from_zero(name, tmp_path):
    make, inputs, target = FAR[name]
    options = dict(loss="mse", optimizer=nn.Adam(0.01), epochs=10)
    model, watched = make(), make()
    assert model.fit(inputs, target, **options)["loss"][-1] < 0.3
    assert model.evaluate(inputs, target)["loss"] < 0.2
    saving = [nn.Checkpoint(tmp_path / "{epoch}")]
    history = watched.fit(
        inputs, target, validation_data=(inputs, target), callbacks=saving, **options
    )
    assert max(history["val_loss"][4:]) < 0.2
    resumed = nn.load(tmp_path / "6")
    assert resumed.evaluate(inputs, target)["loss"] == history["val_loss"][5]
    resumed.fit(inputs, target, epochs=4)
    assert_array_equal([state(watched), state(resumed)], [state(model)] * 2)


def test_inference_statistics_suit_tiny_inputs_and_then_return_to_the_averages():
    inputs, target = with_column(0)
    inputs, options = inputs / 200, dict(loss="mse", optimizer=nn.Adam(0.02), batch_size=None)
    whole, parted = normalizing_first(), normalizing_first()
    parted.fit(inputs, target, epochs=40, **options)
    assert parted.evaluate(inputs, target)["loss"] < 0.2
    parted = pickle.loads(pickle.dumps(parted))
    parted.fit(inputs, target, epochs=80, **options)
    whole.fit(inputs, target, epochs=120, **options)
    assert_array_equal(state(parted), state(whole))
    expected = 0.9**120 + (1 - 0.9**120) * inputs.var(axis=0, ddof=1)
    assert_allclose(whole.layers[0].running_var, expected, rtol=1e-4)


@pytest.mark.parametrize("steps", [1, 3, 30])
@pytest.mark.parametrize("centre, spread", [(0, 1), (5, 2), (0.5, 0.05), (700, 300)])
def test_ordinary_data_keeps_the_running_averages(centre, spread, steps):
    inputs = X * spread + centre
    model = nn.Sequential([nn.BatchNorm(), nn.Dense(3)], dtype="float64")
    fitted(inputs, y, model, epochs=steps, batch_size=None)
    assert_allclose(model.layers[0].running_mean, (1 - 0.9**steps) * inputs.mean(axis=0))


def test_statistics_that_the_user_sets_are_trained_on():
    make, inputs, target = FAR["a date"]
    model = fitted(inputs, target, make(), loss="mse")
    model.layers[0].running_mean, model.layers[0].update_rate = np.ones(5), 0
    assert_array_equal(fitted(inputs, target, model, loss="mse").layers[0].running_mean, np.ones(5))


def test_a_new_optimizer_forgets_reductions_of_the_rate():
    def reduced():
        reducing = nn.ReduceLROnPlateau(monitor="loss", patience=1, min_delta=9)
        return fitted(X, y, optimizer=nn.Adam(0.01), epochs=3, callbacks=[reducing])

    assert fitted(X, y, reduced(), optimizer=nn.Adam(0.01)).learning_rate == 0.01
    assert fitted(X, y, reduced()).learning_rate == pytest.approx(1e-4)
    model = reduced()
    assert fitted(X, y, model, optimizer=model.optimizer).learning_rate == pytest.approx(1e-4)


def test_another_schedule_starts_at_its_beginning():
    model = fitted(X, y, optimizer=nn.Adam(0.01), epochs=3)
    twin, cosine = copy.deepcopy(model), nn.CosineDecay(0.1, 10)
    fitted(X, y, model, optimizer=nn.Adam(cosine), epochs=1)
    assert model.learning_rate == cosine(4)
    model = fitted(X, y, copy.deepcopy(model), optimizer=nn.Adam(nn.CosineDecay(0.1, 10)), epochs=1)
    fitted(X, y, twin, optimizer=nn.Adam(lambda step: cosine(step - 12)))
    assert_array_equal(state(model), state(twin))


def test_none_takes_the_regularizer_away():
    model = fitted(X, y, regularizer=nn.L2(10))
    assert fitted(X, y, model).history["penalty"][-1] > 0
    assert model.trace(X, y).penalty > 0 == model.trace(X, y, regularizer=None).penalty
    assert fitted(X, y, model, regularizer=None).history["penalty"] == [0, 0]
    assert model.regularizer is None


def test_the_list_of_a_trained_model_is_refused():
    layers = [nn.Dense(4), nn.ReLU(), nn.Dense(3)]
    model, untrained = nn.Sequential(layers), nn.Sequential(layers)
    trained = state(fitted(X, y, model))
    for others in (list(layers), model.layers):
        assert_array_equal(state(nn.Sequential(others).build((5,))), trained)
    fitted(X, y, untrained)
    del model
    with pytest.raises(ValueError, match="already been trained.*anew"):
        nn.Sequential(layers)
    layers[-1] = nn.Dense(2)
    assert_array_equal(nn.Sequential(layers).build((5,)).layers[0].W.ravel(), trained[:20])


def test_a_trained_model_is_freed_at_once():
    gc.disable()
    try:
        layer = weakref.ref(fitted(X, y).layers[0])
        assert layer() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("own", [False, True])
def test_a_thawed_layer_counts_its_own_steps_as_in_pytorch(own, backend):
    torch = pytest.importorskip("torch")
    layers = [nn.Dense(4), nn.Tanh(), nn.Dense(3)]
    model = nn.Sequential(layers, seed=0, dtype="float64", backend=backend).build((5,))
    module, kind = model.to_torch(), nn.Adam
    if own:
        kind = type("Own", (nn.Adam,), {"update": lambda *a: nn.Adam.update(*a)})
    theirs = torch.optim.Adam(module.parameters(), 0.01)
    for learning, steps in [(False, 30), (True, 3), (False, 5), (True, 2)]:
        model = copy.deepcopy(model)
        model.layers[0].trainable = learning
        fitted(X, y, model, optimizer=kind(0.01), epochs=steps, batch_size=None)
        module[0].requires_grad_(learning)
        for _ in range(steps):
            theirs.zero_grad()
            torch.nn.functional.cross_entropy(module(torch.tensor(X)), torch.tensor(y)).backward()
            theirs.step()
    assert_allclose(model.layers[0].W, module[0].weight.detach(), 1e-9)


def test_a_second_fit_keeps_the_best_checkpoint(tmp_path):
    path, options = tmp_path / "best", dict(validation_data=(X, y), epochs=3)

    def keeping():
        return [nn.Checkpoint(path, monitor="val_loss")]

    same = keeping()
    model = fitted(X, y, optimizer=nn.Adam(0.05), callbacks=same, **options)
    best = path.read_bytes()
    fitted(X, (y + 1) % 3, model, callbacks=same, **options)
    fitted(X, (y + 1) % 3, model, callbacks=keeping(), **options)
    fitted(X, (y + 1) % 3, callbacks=same, **options)
    assert path.read_bytes() == best
    fitted(X, y, model, callbacks=same, **options | {"epochs": 30})
    assert nn.load(path).steps > 36
    fitted(X, (y + 1) % 3, callbacks=keeping(), **options)  # another run of a script
    assert nn.load(path).steps <= 12
    fitted(X, y, model, callbacks=keeping(), validation_data=(X, (y + 2) % 3))  # another task
    assert nn.load(path).steps > 100


def test_a_checkpoints_name_takes_formats(tmp_path):
    def names(pattern):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        model = fitted(X, y, callbacks=[nn.Checkpoint(folder / pattern)])
        return sorted(path.name for path in folder.iterdir()), model.history["loss"]

    assert names("m{epoch:02d}.safetensors")[0] == ["m01.safetensors", "m02.safetensors"]
    assert names("{a}{}-{epoch}")[0] == ["{a}{}-1", "{a}{}-2"]
    files, losses = names("{epoch}-{loss:.2f}")
    assert files == [f"1-{losses[0]:.2f}", f"2-{losses[1]:.2f}"]
    for pattern in ("{val_loss}", "{epoch:q}", "{epochs:02d}"):
        with pytest.raises(ValueError, match="cannot fill in"):
            names(pattern)


def test_what_cannot_be_written_is_refused_at_the_start(tmp_path, monkeypatch):
    path, model = tmp_path / "kept", classifier()
    path.write_text("kept")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        model.save(path)
    with pytest.raises(PermissionError, match="read-only"):
        fitted(X, y, model, callbacks=[nn.Checkpoint(path)])

    def refuse(*_, **__):  # a superuser can write to any folder that a test makes
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr("pathlib.Path.touch", refuse)
    with pytest.raises(PermissionError, match="Read-only file system"):
        fitted(X, y, model, callbacks=[nn.Checkpoint(tmp_path / "new")])
    assert (model.steps, path.read_text()) == (0, "kept")


def test_divergence_under_early_stopping_goes_back_to_the_best_epoch(backend):
    model = nn.Sequential([nn.Dense(1)], seed=0, backend=backend)
    optimizer, stopping = (
        nn.SGD(lambda step: 0.1 if step < 20 else 5),
        nn.EarlyStopping(patience=99),
    )
    options = dict(validation_data=(X, X[:, 0]), optimizer=optimizer, callbacks=[stopping])
    with pytest.raises(nn.DivergenceError, match="back at its best epoch, 5"):
        fitted(X, X[:, 0], model, loss="mse", epochs=50, **options)
    assert model.evaluate(X, X[:, 0])["loss"] == min(model.history["val_loss"])


def test_the_best_epoch_can_be_had_after_an_interruption():
    def interrupt(model, history):
        if history.epochs == 4:
            raise KeyboardInterrupt

    model, stopping = classifier(), nn.EarlyStopping()
    options = dict(validation_data=(X, (y + 1) % 3), optimizer=nn.Adam(0.1), epochs=9)
    with pytest.raises(KeyboardInterrupt):
        fitted(X, y, model, callbacks=[stopping, EachEpoch(interrupt)], **options)
    assert model.steps == 16
    with pytest.raises(RuntimeError, match="no best epoch"):
        stopping.restore(classifier())
    stopping.restore(model)
    assert model.steps < 16
    assert model.evaluate(X, (y + 1) % 3)["loss"] == min(model.history["val_loss"])


class Softmax(nn.Layer):
    def forward(self, x, training):
        exponential = np.exp(x - x.max(axis=1, keepdims=True))
        return exponential / exponential.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "last, outputs, loss",
    [
        (nn.Sigmoid, 1, "binary_cross_entropy"),
        (nn.Tanh, 1, "binary_cross_entropy"),
        (nn.ReLU, 1, "binary_cross_entropy"),
        (nn.ReLU, 1, "poisson"),
        (nn.Sigmoid, 2, "cross_entropy"),
        (Softmax, 2, "cross_entropy"),
    ],
)
def test_a_squashed_output_before_a_loss_on_logits_is_refused(last, outputs, loss):
    model = nn.Sequential([nn.Dense(outputs), last(), nn.Dropout(0.1)])
    for call in (model.fit, model.evaluate):
        with pytest.raises(ValueError, match=f"ends in {last.__name__}"):
            call(X, y > 0, loss=loss)


def test_a_sigmoid_before_an_own_loss_gives_probabilities():
    def log_loss(p, y):
        return -np.log(np.where(y, p, 1 - p)).mean(), (p - y) / (p * (1 - p) + 1e-9) / len(p)

    model, positive = nn.Sequential([nn.Dense(1), nn.Sigmoid()], seed=0), X[:, 0] > 0
    fitted(
        X, positive, model, loss=log_loss, optimizer=nn.Adam(0.05), epochs=20, metrics="accuracy"
    )
    assert_array_equal(model.predict_proba(X), model.predict(X))
    assert np.mean(model.predict_classes(X) == positive) == model.history["accuracy"][-1] > 0.9
    fitted(X, positive, model, loss="mse")


def test_a_step_needs_gradients_of_its_own():
    model, optimizer = classifier(), nn.SGD(0.1)

    def forward_and_backward():
        model.backward(model.forward(X, training=True))

    forward_and_backward()
    model.forward(X[:7])  # a look at other rows
    model.step(optimizer)
    with pytest.raises(RuntimeError, match="used these gradients"):
        model.step()
    with pytest.raises(RuntimeError, match="take no step"):
        model.backward(np.ones((7, 3)))
    forward_and_backward()
    model.forward(X, training=True)
    assert model.layers[0].dW.any()
    with pytest.raises(RuntimeError, match="call backward"):
        model.step()
    for _ in range(2):  # gradients written by hand
        model.layers[0].dW[...] = 1
        model.step()
    assert model.steps == 3


@pytest.mark.parametrize("dtype, scale", [("float32", 1.7e12), ("float64", 1e100)])
def test_clipping_survives_gradients_whose_squares_overflow(dtype, scale, backend):
    model = nn.Sequential([nn.Dense(1)], seed=0, dtype=dtype, backend=backend).build((5,))
    before, optimizer = state(model), nn.SGD(0.01, clip_norm=1)
    model.fit(X * scale, y, loss="mse", optimizer=optimizer, batch_size=None)
    direction = before[:5] @ X.T @ X
    assert_allclose(
        before[:5] - state(model)[:5], 0.01 * direction / np.linalg.norm(direction), 1e-3
    )


@pytest.mark.parametrize("rows", [60, 400])
@pytest.mark.parametrize("loss", ["mse", "huber", "poisson"])
def test_a_row_of_weight_zero_is_ignored_whatever_it_holds(loss, rows, backend):
    def results(wild):
        inputs, target = labelled(rows)
        target, weights = target.astype(float), np.arange(rows) % 3
        target[0] = wild
        model = nn.Sequential([nn.Dense(5), nn.Dense(1)], seed=0, backend=backend)
        options = dict(sample_weight=weights, metrics=["r2", "mse"], batch_size=None)
        history = model.fit(inputs, target, loss=loss, epochs=3, **options)
        return np.concatenate([state(model), *history.values()])

    assert_array_equal(results(3e38), results(1))


@pytest.mark.parametrize("extra", [nn.ReLU, nn.LayerNorm])
def test_a_row_that_overflows_is_refused_by_its_number(extra, backend):
    layers = [nn.Dense(8, init=nn.Normal(3)), extra(), nn.Dense(3)]
    model = fitted(X, y, nn.Sequential(layers, seed=0, backend=backend))
    wild, before = X.astype(np.float32), state(model)
    wild[7] = 3e38 if extra is nn.ReLU else 1e25
    for method in (model.predict, model.predict_proba, model.predict_classes):
        with pytest.raises(ValueError, match="row 7 of X is NaN or infinite.*too large"):
            method(wild)
    with pytest.raises(ValueError, match="row 7 of X "):
        model.evaluate(wild, y)
    with pytest.raises(nn.DivergenceError, match="epoch 1.*row 7 of X_val"):
        model.fit(X, y, validation_data=(wild, y))
    assert_array_equal(state(model), before)


def test_an_early_divergence_is_found_without_running_every_epoch_again(monkeypatch):
    asked = []

    def rate(step):
        asked.append(step)
        return 1e-3

    with pytest.raises(nn.DivergenceError, match="epoch 1:"):
        nn.Sequential([nn.Dense(1)], seed=0).fit(
            X * 1.7e12, y, loss="mse", optimizer=nn.Adam(rate), epochs=1000, batch_size=None
        )
    assert len(asked) <= 2000


@pytest.mark.parametrize("time", [4, 6])
def test_an_own_loss_gets_a_target_for_each_position_in_the_shape_of_the_output(time):
    def squared(out, y):  # 4 rows of 4 positions would broadcast to (4, 4, 4)
        return ((out - y) ** 2).mean(), 2 * (out - y).mean(axis=-1, keepdims=True) / out.size

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4, time, 3)), rng.normal(size=(4, time))
    own, built_in = (nn.Sequential([nn.Dense(1)], seed=0, dtype="float64") for _ in range(2))
    losses = own.fit(X, y, loss=squared, epochs=3)["loss"]
    assert losses == pytest.approx(built_in.fit(X, y, loss="mse", epochs=3)["loss"])
    assert own.evaluate(X, y) == pytest.approx(built_in.evaluate(X, y))
