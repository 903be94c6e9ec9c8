"""Random networks, data layouts and thread counts, checked against independent answers."""

import copy
import math
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from model_helpers import Scale, assert_gradients_match_differences, jiggle, state, threads
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn

widths = st.sampled_from([1, 2, 3, 5, 8, 15, 16, 17, 33, 70, 130])
depths = st.sampled_from([1, 2, 3, 9, 17])
ACTIVATIONS = [nn.ReLU, nn.LeakyReLU, nn.Sigmoid, nn.Tanh, nn.GELU, nn.SiLU]
LAYOUTS = [
    lambda X: X,
    np.asfortranarray,
    lambda X: np.repeat(X, 2, axis=-1)[..., ::2],
    lambda X: X[::-1].copy()[::-1],
    lambda X: X.astype(np.float64),
    lambda X: X.astype(">f4"),
]
OPTIMIZERS = [
    nn.SGD(0.01),
    nn.SGD(0.01, momentum=0.9, nesterov=True, clip_norm=0.5),
    # A large ε, or a gradient that is zero but for rounding would become a full step.
    nn.AdaGrad(0.01, eps=0.1),
    nn.RMSprop(0.01, eps=0.1, weight_decay=0.1),
    nn.Adam(0.01, eps=0.1, clip_norm=2),
]
REGULARIZERS = [None, nn.L2(0.1), nn.L1(0.1), nn.L1L2(0.1, 0.1, proximal=True), nn.MaxNorm(0.8)]


def shape_after(layers, shape):
    return nn.Sequential(copy.deepcopy(layers)).build(shape).output_shape if layers else shape


@st.composite
def sliding(draw, shape, same_size):
    size = tuple(draw(st.integers(1, min(extent, 4))) for extent in shape[:2])
    options = {"stride": 1, "padding": "same"}
    if not same_size:
        options["stride"] = draw(st.tuples(st.integers(1, 3), st.integers(1, 3)))
        options["padding"] = draw(st.sampled_from(["same", "valid", (size[0] // 2, size[1] // 2)]))
    kind = draw(st.sampled_from([nn.Conv2D, nn.Conv2D, nn.MaxPool2D, nn.AvgPool2D]))
    if kind is nn.Conv2D:
        return kind(draw(depths), size, bias=draw(st.booleans()), **options)
    return kind(size, **options)


def linear(shape, width, **options):
    return nn.Dense(width, **options) if len(shape) == 1 else nn.Conv2D(width, 1, **options)


@st.composite
def chains(draw, shape, users, nesting=0):
    """Layers that fit rows of this shape. Inside a branch, images keep their size."""
    kinds = ["weights", "weights", "activation", "batch_norm", "layer_norm", "dropout"]
    kinds += ["user"] * users + ["concat", "residual"] * (nesting < 2)
    layers = []
    for kind in draw(st.lists(st.sampled_from(kinds), max_size=(6, 3, 2)[nesting])):
        trainable = draw(st.sampled_from([True, True, True, False]))
        if kind == "weights" and len(shape) == 3:
            layer = draw(sliding(shape, same_size=nesting > 0))
        elif kind == "weights":
            layer = nn.Dense(draw(widths), bias=draw(st.booleans()), trainable=trainable)
        elif kind == "concat":
            layer = nn.Concat(
                draw(st.lists(chains(shape, users, nesting + 1), min_size=1, max_size=3))
            )
        elif kind == "residual":
            inner = draw(chains(shape, users, nesting + 1))
            width = shape_after(inner, shape)[-1]
            layer = nn.Residual(inner, shortcut=[] if width == shape[-1] else linear(shape, width))
        else:
            # A large ε keeps a normalization over one or two values well conditioned.
            layer = {
                "activation": draw(st.sampled_from(ACTIVATIONS))(),
                "batch_norm": nn.BatchNorm(eps=0.1, trainable=trainable),
                "layer_norm": nn.LayerNorm(eps=0.1, trainable=trainable),
                "dropout": nn.Dropout(draw(st.sampled_from([0, 0.3]))),
                "user": Scale(trainable=trainable),
            }[kind]
        layers.append(layer)
        shape = shape_after([layer], shape)
    return layers


class Case(NamedTuple):
    layers: list
    shape: tuple
    rows: int
    options: dict
    seed: int

    def model(self, **options):
        model = nn.Sequential(copy.deepcopy(self.layers), seed=self.seed, **options)
        return jiggle(model.build(self.shape), np.random.default_rng(self.seed))

    def train(self, model, layout=LAYOUTS[0]):
        """Everything that an epoch changes or reports, as one vector."""
        rng, outputs = np.random.default_rng(self.seed), self.layers[-1].units
        X = layout(rng.normal(size=(self.rows, *self.shape)).astype(np.float32))
        y = rng.uniform(size=(self.rows, outputs))
        if self.options["loss"] == "cross_entropy":
            y = y.argmax(axis=1)
        weights = rng.uniform(size=self.rows) if self.seed % 2 else None
        history = model.fit(X, y, sample_weight=weights, **self.options)
        return np.r_[state(model), history["loss"], history["penalty"], model.predict(X).ravel()]


@st.composite
def cases(draw, users=True):
    images = st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4))
    shape = draw(st.tuples(widths) | images)
    layers = draw(chains(shape, users))
    if len(shape) == 3:
        layers.append(draw(st.sampled_from([nn.Flatten, nn.GlobalAvgPool2D]))())
    layers.append(nn.Dense(draw(st.sampled_from([1, 2, 3, 10, 17]))))

    fewest = 1 + ("BatchNorm" in repr(layers))
    sizes = [fewest, 2, 3, 7, 16, 33] + [130, 530, 1100] * (math.prod(shape) < 20)
    batch_size = draw(st.sampled_from(sizes))
    losses = ["mse", "huber", "binary_cross_entropy"] + ["cross_entropy"] * (layers[-1].units > 1)
    options = dict(
        loss=draw(st.sampled_from(losses)),
        optimizer=draw(st.sampled_from(OPTIMIZERS)),
        regularizer=draw(st.sampled_from(REGULARIZERS)),
        batch_size=batch_size,
    )
    rows = batch_size + draw(st.integers(0, batch_size + 1))
    return Case(layers, shape, rows, options, draw(st.integers(0, 1000)))


@settings(max_examples=80)
@given(cases(), st.sampled_from(LAYOUTS))
def test_native_follows_numpy(case, layout):
    expected = case.train(case.model(dtype="float64", backend="numpy"))
    assert_allclose(case.train(case.model(dtype="float64"), layout), expected, 1e-9, 1e-9)


@settings(max_examples=60)
@given(
    cases(), st.sampled_from(LAYOUTS), st.sampled_from(["float32", "float64"]), st.integers(2, 5)
)
def test_threads_and_layouts_change_no_bit(case, layout, dtype, count):
    with threads(1):
        expected = case.train(case.model(dtype=dtype))
    with threads(count):
        assert_array_equal(case.train(case.model(dtype=dtype), layout), expected)


@settings(max_examples=40)
@given(cases())
def test_float32_predicts_like_float64(case):
    X = np.random.default_rng(case.seed).normal(size=(case.rows, *case.shape))
    expected = case.model(dtype="float64", backend="numpy").predict(X)
    assert_allclose(case.model().predict(X), expected, atol=2e-5 * (1 + abs(expected).max()))


@settings(max_examples=60)
@given(cases(), st.booleans())
def test_gradients_match_finite_differences(case, training):
    rng = np.random.default_rng(case.seed + 1)
    X = rng.normal(size=(3, *case.shape))
    assert_gradients_match_differences(case.model(dtype="float64"), X, rng, training, 1, h=1e-7)


@settings(max_examples=40)
@given(cases(users=False), st.sampled_from(["float32", "float64"]))
def test_a_saved_or_copied_model_resumes_with_the_same_bits(case, dtype):
    model = case.model(dtype=dtype)
    case.train(model)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.safetensors")
        twins = nn.load(path), copy.deepcopy(model)
    expected = case.train(model)
    for twin in twins:
        assert_array_equal(case.train(twin), expected)
