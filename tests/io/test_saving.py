"""Saving, loading, pickling and copying: resuming must equal not stopping."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from io_networks import NETWORKS, assert_same_future, data_for, trained
from safetensors.numpy import load_file

import fastnn as nn


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture(params=["file", "pickle", "deepcopy", "copy", "joblib"])
def duplicate(request, path):
    def through_file(model):
        model.save(path)
        return nn.load(path)

    def through_joblib(model):
        joblib.dump(model, path)
        return joblib.load(path, mmap_mode="r")

    return {
        "file": through_file,
        "pickle": lambda model: pickle.loads(pickle.dumps(model)),
        "deepcopy": copy.deepcopy,
        "copy": copy.copy,
        "joblib": through_joblib,
    }[request.param]


@pytest.mark.parametrize("name", NETWORKS)
def test_two_epochs_and_two_more_are_four(name, duplicate):
    shape, layers = NETWORKS[name]
    X, y = data_for(shape)
    each_time = dict(batch_size=8, validation_split=0.25)
    recipe = dict(loss="cross_entropy", optimizer=nn.Adam(0.01), regularizer=nn.L2(1), **each_time)
    straight, stopped = nn.Sequential(layers(), seed=3), nn.Sequential(layers(), seed=3)
    whole = straight.fit(X, y, epochs=4, **recipe)
    stopped.fit(X, y, epochs=2, **recipe)
    resumed = duplicate(stopped)
    assert repr(resumed) == repr(stopped)
    assert resumed.fit(X, y, epochs=2, **each_time) == {k: v[2:] for k, v in whole.items()}
    np.testing.assert_array_equal(resumed.predict(X), straight.predict(X))
    assert stopped.steps == straight.steps // 2


@pytest.mark.parametrize(
    ("optimizer", "regularizer", "loss"),
    [
        (nn.SGD(nn.StepDecay(0.1, 4)), nn.L1(0.1, proximal=True), "mse"),
        (nn.SGD(nn.OneCycle(0.1, 20), momentum=0.9, nesterov=True), nn.L1L2(0.1, 1), "mae"),
        (nn.AdaGrad(nn.InverseTimeDecay(0.1, 0.2), clip_norm=0.1), None, nn.Huber(0.3)),
        (nn.RMSprop(nn.ExponentialDecay(0.01, 0.9), weight_decay=0.1), nn.MaxNorm(1), "poisson"),
        (
            nn.Adam(nn.CosineDecay(0.1, 20, warmup=5), betas=(0.8, 0.9)),
            None,
            "binary_cross_entropy",
        ),
        (nn.Adam(), nn.L2(1), nn.CrossEntropy(label_smoothing=0.1)),
    ],
)
@pytest.mark.parametrize("options", [{}, {"dtype": "float64", "backend": "numpy"}])
def test_every_setting_is_kept(optimizer, regularizer, loss, options, path):
    X, y = data_for((5,))
    y = np.eye(3)[y]
    model = nn.models.mlp([6], 3, seed=2**70, **options)
    slower = nn.ReduceLROnPlateau(monitor="loss", patience=1, min_delta=9, factor=0.5)
    callbacks = [slower, nn.EarlyStopping(monitor="loss", restore_best=False)]
    recipe = dict(loss=loss, optimizer=optimizer, regularizer=regularizer)
    model.fit(X, y, epochs=3, metrics=["mae"], callbacks=callbacks, **recipe)
    model.save(path)
    loaded = nn.load(path)
    for name in ("seed", "dtype", "backend", "learning_rate", "history", *recipe):
        assert getattr(loaded, name) == getattr(model, name)
    assert loaded.history.best_epoch == model.history.best_epoch > 0
    assert loaded.evaluate(X, y) == model.evaluate(X, y)
    assert_same_future(model, loaded, X, y)


def test_arrays_are_stored_by_name_in_their_public_shapes(path):
    model, _, _ = trained("branches")
    model.save(path)
    arrays = load_file(path)
    np.testing.assert_array_equal(arrays["layers.6.W"], model.layers[6].W)
    convolution = model.layers[3].branches[0][0]
    np.testing.assert_array_equal(arrays["layers.3.branches.0.0.W"], convolution.W)
    assert arrays["moments.1.layers.3.branches.0.0.W"].shape == convolution.W.shape


def test_equal_models_give_equal_bytes(path):
    trained("dense")[0].save(path)
    first = path.read_bytes()
    nn.load(path).save(path)
    assert path.read_bytes() == first


def test_a_model_that_is_not_built(duplicate):
    donor, X, y = trained("dense")
    model = nn.Sequential([*donor.layers[:3], nn.Dense(3)], dtype="float64")
    twin = duplicate(model)
    assert twin.input_shape is None
    np.testing.assert_array_equal(twin.layers[0].W, donor.layers[0].W)
    assert_same_future(model, twin, X, y, loss="cross_entropy")


def test_reset_after_loading_gives_the_first_weights(duplicate):
    model, X, _ = trained("dense")
    twin = duplicate(model)
    twin.reset()
    fresh = nn.Sequential(NETWORKS["dense"][1](), seed=0)
    np.testing.assert_array_equal(twin.predict(X), fresh.predict(X))


def test_settings_changed_inside_a_branch_are_kept(duplicate):
    model, X, y = trained("branches")
    model.layers[1].trainable = False
    model.layers[1].branches[0][0].trainable = True
    model.layers[2].branches[0][1].eps = 0.5
    assert_same_future(model, duplicate(model), X, y)


def test_a_pickle_holds_the_model_file(path):
    model, _, _ = trained("conv")
    model.save(path)
    assert path.read_bytes() in pickle.dumps(model)


def test_a_copy_keeps_the_subclass_and_added_attributes():
    class Labelled(nn.Sequential):
        def __init__(self):
            super().__init__([nn.Dense(2)])
            self.labels = ["cat", "dog"]

    twin = copy.deepcopy(Labelled())
    assert type(twin) is Labelled and twin.labels == ["cat", "dog"]


def test_nan_weights_do_not_replace_a_good_file(path):
    model, _, _ = trained("dense")
    model.save(path)
    before = path.read_bytes()
    model.layers[0].W[0, 0] = np.nan
    with pytest.raises(ValueError, match=r"not saved, because layers\.0\.W holds NaN"):
        model.save(path)
    assert path.read_bytes() == before
    assert np.isnan(copy.deepcopy(model).layers[0].W[0, 0])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("killed", [False, True])
def test_a_write_that_stops_midway_leaves_the_previous_file(killed, path):
    trained("dense")[0].save(path)
    before = path.read_bytes()
    program = f"""
import resource, signal, sys, fastnn as nn, fastnn.io
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
nn.Sequential([nn.Dense(100)]).build(100).save(sys.argv[1])
"""
    run = subprocess.run([sys.executable, "-B", "-c", program, path], capture_output=True)
    assert path.read_bytes() == before
    if killed:
        assert run.returncode == -signal.SIGXFSZ
    else:
        assert b"File too large" in run.stderr and os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links and permission bits")
def test_saving_keeps_links_and_permissions(path):
    model, _, _ = trained("dense")
    path.touch(mode=0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert nn.load(str(path)).steps == model.steps


def test_any_name_will_do_and_a_loaded_file_is_not_kept_open(tmp_path):
    path = tmp_path / "Zoë's 模型 (1).safetensors"
    trained("dense")[0].save(path)
    loaded = nn.load(path)
    loaded.save(path)
    assert nn.load(path).steps == loaded.steps and os.listdir(tmp_path) == [path.name]


def test_saving_outlasts_a_brief_reader(path):
    path.write_bytes(b"old")
    model, _, _ = trained("dense")
    with path.open("rb") as reader:
        threading.Timer(0.2, reader.close).start()
        model.save(path)
    assert nn.load(path).steps == model.steps


@pytest.mark.skipif(sys.platform != "win32", reason="other systems replace an open file")
def test_a_file_that_stays_open_is_kept(path):
    path.write_bytes(b"old")
    with path.open("rb"), pytest.raises(PermissionError, match="unchanged.*has it open"):
        trained("dense")[0].save(path)
    assert path.read_bytes() == b"old" and os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fcntl to stand in for macOS's")
def test_on_macos_the_drive_is_asked_to_empty_its_cache(path, monkeypatch):
    model, asked = trained("dense")[0], []

    def unsupported(descriptor, command):
        asked.append((command, os.fstat(descriptor).st_size, path.exists()))
        raise OSError("as on a network drive")

    monkeypatch.setattr("fastnn.io._files.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", unsupported)
    model.save(path)
    assert asked == [(51, path.stat().st_size, False)]


def test_bad_paths(tmp_path):
    model, X, y = trained("dense")
    nowhere, steps = tmp_path / "typo" / "model.safetensors", model.steps
    with pytest.raises(FileNotFoundError, match="no folder"):
        model.fit(X, y, callbacks=[nn.Checkpoint(nowhere)])
    assert model.steps == steps
    with pytest.raises(IsADirectoryError):
        model.save(tmp_path)
    with pytest.raises(FileNotFoundError):
        nn.load(nowhere)


def test_saving_is_refused_while_another_thread_trains(path):
    model, X, y = trained("dense")
    training, tried = threading.Event(), threading.Event()

    class Pause(nn.Callback):
        def on_epoch_end(self, model, history):
            training.set()
            tried.wait(30)

    thread = threading.Thread(target=model.fit, args=(X, y), kwargs={"callbacks": [Pause()]})
    thread.start()
    training.wait(30)
    try:
        with pytest.raises(RuntimeError, match="another thread trains"):
            model.save(path)
    finally:
        tried.set()
        thread.join()


def test_checkpoints_resume_to_the_same_end(tmp_path):
    model, X, y = trained("dense")
    model.fit(X, y, epochs=5, callbacks=[nn.Checkpoint(tmp_path / "{epoch}.st", every=2)])
    assert sorted(os.listdir(tmp_path)) == ["4.st", "6.st"]
    resumed = nn.load(tmp_path / "4.st")
    resumed.fit(X, y, epochs=3)
    np.testing.assert_array_equal(resumed.predict(X), model.predict(X))


def test_a_monitoring_checkpoint_keeps_the_best_epoch(path):
    model, X, y = trained("dense")
    scores, steps = iter([5, 3, 4, 4.5]), model.steps
    best = nn.Checkpoint(path, monitor="score", mode="min")
    model.fit(X, y, epochs=4, metrics={"score": lambda y, out: next(scores)}, callbacks=[best])
    loaded = nn.load(path)
    assert loaded.history["score"] == [5, 3] and loaded.steps == steps + 2
    with pytest.raises(ValueError, match="not both"):
        nn.Checkpoint(path, monitor="loss", every=2)
