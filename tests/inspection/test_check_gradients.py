"""check_gradients must pass what is right, kinks and masks included, and find what is wrong."""

import subprocess
import sys

import numpy as np
import pytest

import fastnn as nn

shared_rng = np.random.default_rng(0)


class Scale(nn.Layer):
    """y = w x², with either gradient off by a chosen factor."""

    def __init__(self, dw_factor=1.0, dx_factor=1.0):
        self.dw_factor, self.dx_factor = dw_factor, dx_factor

    def build(self, input_shape):
        self.add_parameter("w", np.linspace(0.5, 1.5, input_shape[-1]))

    def forward(self, x, training):
        self.x = x
        return self.w * x**2

    def backward(self, dy):
        self.dw = self.dw_factor * (dy * self.x**2).sum(axis=0)
        return self.dx_factor * 2 * self.w * self.x * dy


class Drop(nn.Layer):
    def __init__(self, source, scale=2.0):
        self.source, self.scale, self.rng = source, scale, np.random.default_rng(0)

    def forward(self, x, training):
        sources = {"own": self.rng, "module": np.random, "global": shared_rng}
        self.mask = sources.get(self.source, np.random.default_rng()).random(x.shape) < 0.5
        return 2 * x * self.mask

    def backward(self, dy):
        return self.scale * dy * self.mask


def around(layer, **options):
    layers = [nn.Dense(6), nn.BatchNorm(), nn.ReLU(), layer, nn.Dropout(0.2), nn.Dense(3)]
    return nn.Sequential(layers, seed=0, **options)


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("training", [True, False])
def test_a_right_model_passes_and_is_left_alone(training, backend):
    model = around(Scale(), backend=backend).build((4,))
    before = model._network.store.values.copy()
    report = nn.check_gradients(model, training=training)
    assert report, report
    assert [c.array for c in report.checks if c.position == "1"] == ["gamma", "beta", "input"]
    assert (model._network.store.values == before).all() and not model.layers[0].dW.any()


@pytest.mark.parametrize("factor", [1.001, 0.0, -1.0, np.nan])
@pytest.mark.parametrize("setting, array", [("dw_factor", "w"), ("dx_factor", "input")])
def test_it_points_at_the_wrong_array(setting, array, factor):
    model = around(nn.Residual([nn.Tanh(), Scale(**{setting: factor})]))
    report = nn.check_gradients(model, input_shape=(4,), samples=5)
    assert not report and report.culprits == ["3.0.1"] and model.input_shape is None
    assert [c.array for c in report.checks if (c.alone or 0) > 1e-5] == [array]
    assert "Wrong gradient in layer 3.0.1" in str(report)


@pytest.mark.parametrize("source", ["own", "module", "global"])
def test_users_masks_are_held_fixed(source):
    assert nn.check_gradients(around(Drop(source)), input_shape=(4,), samples=5)
    assert nn.check_gradients(Drop(source, scale=1.0), input_shape=(4,)).culprits == ["0"]


def test_randomness_that_cannot_be_held_is_named():
    with pytest.raises(ValueError, match="layer 3.*keep it on self"):
        nn.check_gradients(around(Drop("fresh")), input_shape=(4,))


@pytest.mark.parametrize("seed", range(6))
def test_kinks_and_ties_raise_no_false_alarm(seed):
    rng = np.random.default_rng(seed)
    images = rng.integers(2, size=(3, 6, 6, 1)) * (rng.random((3, 6, 6, 1)) < seed / 5)
    layers = [nn.MaxPool2D(2, stride=1), nn.Conv2D(3, 3), nn.ReLU(), nn.MaxPool2D(2)]
    model = nn.Sequential([*layers, nn.Flatten(), nn.Dense(4), nn.LeakyReLU()], seed=seed)
    report = nn.check_gradients(model, images, seed=seed, samples=10)
    assert report, report


@pytest.mark.parametrize("scale, shift", [(1e-4, 0), (1e3, 0), (1, 100)])
def test_the_scale_of_the_data_raises_no_false_alarm(scale, shift):
    X = np.random.default_rng(0).normal(shift, scale, (8, 4))
    report = nn.check_gradients(around(nn.Sigmoid()), X, np.arange(8) % 3, loss="cross_entropy")
    assert report, report


def test_a_kink_does_not_hide_a_mistake():
    class Abs(nn.Layer):
        def forward(self, x, training):
            return abs(x)

        def backward(self, dy):
            return dy / 2

    assert nn.check_gradients(Abs(), np.zeros((3, 2))).culprits == ["0"]


def test_a_wrong_loss_is_blamed_rather_than_the_layers():
    def squares(out, y):
        return np.mean((out - y) ** 2), 2 * (out - y) / len(out)

    X = np.random.default_rng(0).normal(size=(5, 3))
    assert nn.check_gradients(around(nn.GELU()), X, X, loss=squares).culprits == ["loss"]
    assert nn.check_gradients(around(nn.GELU()), X, X, loss="mse", sample_weight=[1, 2, 3, 4, 5])


def test_large_arrays_are_sampled():
    layer = nn.Dense(8)
    assert nn.check_gradients(layer, input_shape=(9,)).checks[0].checked == 30
    assert nn.check_gradients(layer, input_shape=(9,), samples=None).checks[0].checked == 72
    assert nn.Sequential([layer]).layers[0] is layer


@pytest.mark.parametrize("seed", range(3))
def test_a_slip_in_one_entry_of_many_is_found(seed):
    factors = np.ones(2000)
    factors[777] = 0
    report = nn.check_gradients(Scale(dw_factor=factors), input_shape=(2000,), samples=3, seed=seed)
    assert [check.array for check in report.checks if (check.alone or 0) > 1e-5] == ["w"]
    assert nn.check_gradients(Scale(), input_shape=(2000,), samples=3, seed=seed)


def test_an_inception_module_passes():
    report = nn.check_gradients(
        nn.Inception(2, (2, 2), (2, 2), 2), input_shape=(4, 4, 2), samples=4
    )
    assert report, report


@pytest.mark.parametrize(
    "options, message",
    [({}, "input_shape"), ({"loss": "mse"}, "X and y"), ({"samples": 0}, "samples")],
)
def test_bad_calls_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        nn.check_gradients(nn.ReLU(), **options)


def test_a_gradient_under_the_wrong_name_is_refused():
    class Slip(Scale):
        def backward(self, dy):
            self.dW = (dy * self.x**2).sum(axis=0)
            return 2 * self.w * self.x * dy

    with pytest.raises(AttributeError, match="goes in dw, not in dW"):
        nn.Sequential([Slip()]).fit(np.ones((4, 2)), np.zeros((4, 2)), loss="mse")


def test_the_report_says_when_no_parameter_was_declared():
    class Undeclared(Scale):
        def build(self, input_shape):
            self.w = np.ones(input_shape)

    with pytest.raises(ValueError, match="add_parameter"):
        nn.check_gradients(Undeclared(dw_factor=9), input_shape=(3,))
    assert "add_parameter" in repr(nn.check_gradients(nn.Tanh(), input_shape=(3,)))
    assert "add_parameter" not in repr(nn.check_gradients(Scale(), input_shape=(3,)))


def test_the_reports_class_can_be_reached_before_any_check():
    code = "import fastnn; fastnn.inspection.GradientReport"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
