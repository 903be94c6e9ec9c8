"""Exported modules against ONNX Runtime."""

import numpy as np
import pytest
from io_modules import IDS, Centred, Ratings, Twice, for_sequences, ratings
from io_networks import Noisy, data_for

import fastnn as nn
from fastnn import functional as F
from fastnn._graph.trees import each, leaves
from fastnn._ops import PRIMITIVES

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])


class Formula(nn.Module):
    def __init__(self, formula):
        self.formula = formula
        self.add_parameter("w", nn.Normal(1.0), shape=(4, 4))

    def forward(self, x):
        return self.formula(x, self.w)


@pytest.fixture
def exported(tmp_path):
    """Gives a function like `predict`, which runs in ONNX Runtime."""

    def exported(model):
        model.to_onnx(path := tmp_path / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(path, options)

        def predict(X):
            X = each(lambda x: np.asarray(x, model.dtype), X)
            outputs = session.run(None, X if isinstance(X, dict) else {"input": X})
            return dict(zip((end.name for end in session.get_outputs()), outputs, strict=True))

        return predict

    return exported


def assert_agrees(predict, model, X):
    rounding = 1e-5 if model.dtype == "float32" else 1e-13
    for rows in 1, 4, 9:
        part = each(lambda x, rows=rows: x[:rows], X)
        for ours, theirs in zip(leaves(model.predict(part)), predict(part).values(), strict=True):
            np.testing.assert_allclose(theirs, ours, rounding, rounding, strict=True)


FORMULAS = {  # of x, with rows of shape (3, 4), and a matrix
    "arithmetic": lambda x, w: (2 - x) * w[0] / (1 + x**2) + abs(x) ** np.exp(w[1] / 4),
    "functions": lambda x, w: np.sin(x) + np.cos(x) * np.log(np.sqrt(np.exp(x) + 1)),
    "small": lambda x, w: np.expm1(x) + np.log1p(abs(x)) + np.logaddexp(x, w[0]),
    "steps": lambda x, w: np.sign(x) + np.floor(x) + (x == x[:, :1]) + (x >= w[2]),
    "choices": lambda x, w: np.where(x > 0, np.clip(x, w[0], 1), 2) + np.where(w[0] > 0, x, 0),
    "reductions": lambda x, w: x.sum(1) + x.max(axis=(1, 2))[:, None] + x.std(2).min(1)[:, None],
    "across rows": lambda x, w: x - x.mean(axis=0) + x.max() + x.sum(axis=(0, 2))[:, None],
    "one number": lambda x, w: x.reshape(-1, 12).argmax(axis=1),
    "softmax": lambda x, w: F.softmax(np.where(w[0] > 0, x, -np.inf)) + F.log_softmax(x, 1),
    "slices": lambda x, w: x[:, ::-1, 1::2] + x[:, 1, None, 3:1:-1] + x[..., -2:],
    "joins": lambda x, w: np.stack([x, np.ones_like(x), np.zeros_like(x)], 2).swapaxes(1, 3),
    "pads": lambda x, w: np.pad(x, [(0, 0), (1, 0), (0, 2)]),
    "more rows": lambda x, w: (
        np.ones_like(h := x.reshape(-1, 4) @ w).reshape(-1, 3, 4) + h.reshape(x.shape)
    ),
    "products": lambda x, w: (x @ w.T) @ x.swapaxes(1, 2) @ (w[:3, :3] @ x) / 3,
    "computed matrix": lambda x, w: x @ nn.grad(lambda w: np.sin(x @ w).sum())(w) / 9,
    "look-ups": lambda x, w: x[:, [2, 0, -1]] + w[np.floor(np.clip(x[..., 0], -4, 3))],
    "one-hot": lambda x, w: F.one_hot(x.argmax(axis=2), 4) * F.stop_gradient(x),
    "no input": lambda x, w: np.broadcast_to(np.tanh(w), (x.shape[0], 4, 4)),
    "a gradient": lambda x, w: nn.grad(lambda x: (np.maximum(x, 0.5) ** 2).sum())(x),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula(name, dtype, exported):
    model = nn.Sequential([Formula(FORMULAS[name])], seed=0, dtype=dtype).build((3, 4))
    assert_agrees(exported(model), model, data_for((3, 4))[0])


def test_the_primitives_without_a_form(dtype):
    lacking = {name for name, op in PRIMITIVES.items() if op.onnx is None}
    assert lacking == {"add_at", "assemble", "assign", "uniform_noise"}


def test_small_and_infinite_arguments_keep_their_digits(dtype, exported):
    x = np.array([[1e-30, -1e-9, 1e-4, -0.3, 0.6, 30]], dtype)

    def formula(x, w):
        never = np.logaddexp(x - np.inf, -np.inf)
        return np.stack([np.expm1(x), np.log1p(x), np.logaddexp(0, -x), never], axis=1)

    (out,) = exported(nn.Sequential([Formula(formula)], dtype=dtype).build(6))(x).values()
    np.testing.assert_allclose(out, formula(x, None), rtol=8 * np.finfo(dtype).eps)


def test_a_module_between_convolutions(dtype, exported):
    middle = Formula(lambda x, w: np.concatenate([x + w[0], x + x.max(3, keepdims=True)], 2))
    layers = [nn.Conv2D(4, 2), middle, nn.Conv2D(4, 2), Centred(), nn.ELU(), nn.Softplus()]
    model = nn.Sequential([*layers, nn.Reshape((-1, 2)), nn.Dense(3)], seed=0, dtype=dtype)
    model.forward(X := data_for((4, 4, 2))[0], training=True)
    assert_agrees(exported(model), model, X)


def test_every_layer_for_sequences(dtype, exported):
    assert_agrees(exported(model := for_sequences(dtype=dtype)), model, IDS)


def test_a_gpt(dtype, exported):
    model = nn.models.gpt(7, context=4, width=12, depth=2, heads=2, seed=0, dtype=dtype)
    model.fit(IDS, IDS[:, ::-1], loss="cross_entropy", optimizer=nn.Adam(0.05), epochs=5)
    assert_agrees(exported(model), model, IDS)


class Masked(nn.Module):
    def __init__(self):
        self.words, self.block, self.lstm = nn.Embedding(7, 6), nn.TransformerBlock(2), nn.LSTM(3)

    def forward(self, ids):
        return self.lstm(self.block(self.words(ids), mask=ids != 0), mask=ids != 0)


def test_masks(dtype, exported):
    model = nn.Sequential([Masked()], seed=0, dtype=dtype).build(4)
    assert_agrees(exported(model), model, IDS)


def test_dicts_go_by_name(dtype, exported):
    X, model = ratings()[0], nn.Sequential([Ratings()], seed=0, dtype=dtype)
    assert list(model.predict(X)) == list(exported(model)(X)) == ["rating", "taste"]
    assert_agrees(exported(model), model, X)
    echo = nn.Sequential([Formula(lambda x, w: x)], dtype=dtype).build(model.input_shape)
    assert list(exported(echo)(X)) == ["user_output", "facts_output"]


@pytest.mark.parametrize("index", [-1, 5, 1.5, np.nan])
def test_a_bad_id_is_an_error(index, dtype, exported):
    model = nn.Sequential([nn.Embedding(5, 2)], dtype=dtype).build(2)
    predict = exported(model)
    assert_agrees(predict, model, np.array([[0, 4], [3, 3]]))
    with pytest.raises(Exception, match="layers.0/index_in_range"):
        predict([[0, index]])


def test_shared_weights_are_stored_once(dtype, tmp_path):
    nn.Sequential([Twice(nn.Dense(4))], dtype=dtype).build(4).to_onnx(tmp_path / "model.onnx")
    assert len(onnx.load(tmp_path / "model.onnx").graph.initializer) == 2


class Holder(Twice):
    def forward(self, x):
        return self.layer(x)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Formula(lambda x, w: x + F.normal_like(x)), "layers.1 .* noise, in Formula"),
        (lambda: Formula(lambda x, w: x / len(x)), "layers.1 .* one size of batch"),
        (lambda: Formula(lambda x, w: x @ x.T @ x), "layers.1 .* one size of batch"),
        (lambda: Formula(lambda x, w: x + np.random.rand()), "random numbers would be the same"),
        (lambda: Holder(Noisy()), "layers.1.sublayers.layer to ONNX: Noisy"),
    ],
)
def test_what_has_no_form_is_refused(make, message, dtype, tmp_path):
    model = nn.Sequential([nn.ReLU(), make()], dtype=dtype).build(4)
    with pytest.raises((ValueError, TypeError), match=message):
        model.to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
