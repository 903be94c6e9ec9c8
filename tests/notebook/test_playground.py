"""The playground without a browser. `.ci/check-browser` tests it in one."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnn as nn
from fastnn.notebook import _experiment
from fastnn.notebook._controls import ACTIVATIONS, CONTROLS
from fastnn.notebook._experiment import Experiment
from fastnn.notebook._frame import SIDE, activations, frame

DIVERGING = dict(optimizer="sgd", rate=10, l2=10, rows=20, batch_size=8)


def run(code):
    names = {}
    exec(code, names)
    return names


def bits(model):
    arrays = [array for layer in model.layers for array in layer.parameters.values()]
    for layer in model.layers:
        if isinstance(layer, nn.BatchNorm):
            arrays += [layer.running_mean, layer.running_var]
    return repr(model), model.steps, [array.tobytes() for array in arrays]


def some_of(names):
    return st.fixed_dictionaries(
        {}, optional={name: st.sampled_from(CONTROLS[name].choices[:11]) for name in names}
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    some_of(CONTROLS),
    st.lists(
        st.integers(1, 4) | some_of(name for name in CONTROLS if not CONTROLS[name].restarts),
        max_size=8,
    ),
)
def test_the_code_gives_the_model_to_the_bit(start, actions):
    experiment = Experiment(**start)
    for action in [1, *actions]:
        experiment.train(action) if isinstance(action, int) else experiment.change(**action)
        json.dumps(frame(experiment)[0], allow_nan=False)  # looking must change nothing
    assert bits(run(experiment.code())["model"]) == bits(experiment.model)


def test_every_control_reaches_the_model_and_the_curves_are_its_history():
    experiment = Experiment(
        **dict(data="circles", noise=0.3, rows=50, seed=42, depth=2, width=5, activation="tanh"),
        **dict(batch_norm=True, dropout=0.2, optimizer="momentum", rate=0.1, batch_size=16),
        **dict(l1=0.01, l2=0.3),
    )
    for _ in range(6):
        experiment.train(1000, seconds=0)  # time is up after one epoch

    problem, rng = nn.datasets.Circles(noise=0.3), np.random.default_rng(42)
    validation, training = problem.sample(rng, rows=500), problem.sample(rng, rows=50)
    model = nn.models.mlp([5, 5], 1, activation="tanh", batch_norm=True, dropout=0.2, seed=42)
    history = model.fit(
        *training,
        loss="binary_cross_entropy",
        optimizer=nn.SGD(0.1, momentum=0.9),
        regularizer=nn.L1L2(0.01, 0.3),
        epochs=6,
        batch_size=16,
        validation_data=validation,
    )
    assert bits(experiment.model) == bits(model)
    for name in ("loss", "val_loss"):
        assert list(experiment.curves[name]) == history[name]
    facts, _ = frame(experiment)
    assert facts["accuracy"] == pytest.approx(model.evaluate(*training)["accuracy"])
    assert facts["val_accuracy"] == pytest.approx(model.evaluate(*validation)["accuracy"])


def test_options_of_fit_carry_on_and_the_rest_start_again():
    experiment = Experiment()
    experiment.train(2)
    experiment.change(rate=0.1, width=8)
    experiment.train(3)
    assert experiment.epochs == 5 and experiment.code().count("\nmodel.fit(") == 2
    experiment.change(data="xor")
    assert experiment.epochs == 0 and experiment.settings["noise"] == 0.4


@pytest.mark.parametrize("batch_norm", [False, True])
def test_divergence_leaves_a_message_and_a_model_that_the_code_gives(batch_norm):
    experiment = Experiment(**DIVERGING, batch_norm=batch_norm, depth=1)
    experiment.train(500)
    assert experiment.epochs > 0
    assert f"diverged in epoch {experiment.epochs + 1}:" in experiment.stopped
    facts, arrays = frame(experiment)
    json.dumps(facts, allow_nan=False)
    assert all(np.isfinite(values).all() for values in arrays.values())
    assert bits(run(experiment.code())["model"]) == bits(experiment.model)
    experiment.change(rate=0.01)
    experiment.train(2)
    assert (experiment.epochs, experiment.stopped) == (2, "")


def test_training_comes_to_an_end(monkeypatch):
    monkeypatch.setattr(_experiment, "MOST_EPOCHS", 3)
    experiment = Experiment()
    experiment.train(5)
    experiment.train(5)
    assert experiment.epochs == 3 and "the last" in experiment.stopped


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_are_those_of_the_first_layers_alone(activation):
    experiment = Experiment(activation=activation, batch_norm=True, dropout=0.3, depth=2)
    experiment.train(3)
    model, X = experiment.model, experiment.training[0]
    for count, shown in zip((4, 8, 9), activations(model, X), strict=True):
        expected = nn.Sequential(model.layers[:count]).predict(X)
        np.testing.assert_allclose(shown, expected, atol=1e-5)


def test_pictures_are_upright_and_dead_units_are_counted():
    experiment = Experiment(depth=1, width=12)
    experiment.model.layers[0].b[[2, 11]] = -100
    facts, arrays = frame(experiment)
    top_right = experiment.model.predict([[facts["reach"], facts["reach"]]])
    assert arrays["logits"][SIDE - 1] == pytest.approx(top_right[0], abs=1e-5)
    x1, x2, *units = arrays["units"]
    assert (x1[0, 0], x1[0, -1], x2[0, 0], x2[-1, 0]) == (-127, 127, 127, -127)
    assert len(units) == 8 and not units[2].any()
    A = nn.Sequential(experiment.model.layers[:2]).predict(experiment.training[0])
    [layer] = facts["layers"]
    assert layer["dead"] == 2 and layer["zeros"] == pytest.approx(np.mean(A == 0))
    assert layer["counts"] == np.histogram(A[A > 0], 21, (0, A.max()))[0].tolist()


@pytest.mark.parametrize(
    "bad",
    [{"data": "Moons"}, {"rate": "0.1"}, {"rate": np.nan}, {"depth": 2.5}, {"depth": True}]
    + [{"width": 129}, {"batch_norm": "yes"}, {"activation": ["relu"]}],
    ids=str,
)
def test_a_bad_setting_is_named_and_changes_nothing(bad):
    experiment = Experiment()
    experiment.train(1)
    code = experiment.code()
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        experiment.change(l2=1, **bad)
    assert experiment.code() == code


def test_an_unknown_control_is_refused():
    with pytest.raises(TypeError, match="no control 'lr'; it has .*rate"):
        Experiment(lr=0.1)


def test_the_widget_answers_each_request_once_even_a_bad_one():
    pytest.importorskip("anywidget")
    playground, sent = nn.playground(width=np.int64(4), rate=np.float32(0.5)), []
    playground.send = lambda facts, buffers: sent.append(facts)
    for changes in ({"l2": 0.1}, {"width": -1}):
        request = {"view": "a", "changes": changes, "reset": False, "epochs": 1}
        playground._handle_custom_msg(request, [])
    assert [(facts["view"], facts["epochs"]) for facts in sent] == [("a", 1)] * 2
    assert sent[0]["error"] == "" and "width must be" in sent[1]["error"]

    playground.train(2)
    playground.model.reset()  # only a copy
    assert sent[-1]["code"] == playground.code and sent[-1]["epochs"] == 3
    assert bits(run(playground.code)["model"]) == bits(playground.model)


def test_only_calling_the_playground_needs_the_extra():
    code = """import sys
sys.modules["anywidget"] = sys.modules["IPython"] = None
from fastnn import LiveCurves, playground
playground()"""
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'needs anywidget. In fastnn\'s clone, run `pip install ".[notebook]"`' in error
