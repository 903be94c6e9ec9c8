"""A batch times a stack of weights: one product for each group, against PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastnn as nn

torch = pytest.importorskip("torch")

# With the shapes of a row and of the weights.
FORMULAS = {
    "columns": (lambda xp, x, W: xp.einsum("bfk,fkd->bfd", x, W), (7, 17), (7, 17, 5)),
    "one input": (lambda xp, x, W: (x[..., None, None] @ W)[:, :, 0], (3,), (3, 1, 33)),
    "transposed": (lambda xp, x, W: x[:, :, None] @ W.mT, (4, 35), (4, 66, 35)),
    "more axes": (lambda xp, x, W: x[..., None, :] @ W, (2, 3, 2, 9), (3, 2, 9, 1)),
}


class Grouped(nn.Module):
    def __init__(self, formula, W):
        self.formula = formula
        self.add_parameter("W", W)

    def forward(self, x):
        return self.formula(x, self.W)


def with_gradients(formula, W):
    """A loss on both gradients, so that its own takes the second derivatives."""

    def forward(x, W):
        dx, dW = nn.grad(lambda x, W: np.sin(formula(np, x, W)).sum(), argnums=(0, 1))(x, W)
        return dx * np.square(dW).mean()

    return Grouped(forward, W)


@pytest.mark.parametrize("rows", [1, 5, 300])
@pytest.mark.parametrize("name", FORMULAS)
def test_second_derivatives_are_pytorchs(name, rows, backend, rng):
    formula, row, shape = FORMULAS[name]
    X, W = rng.normal(size=(rows, *row)), rng.normal(0, 0.3, shape)
    x, w = (torch.tensor(array, requires_grad=True) for array in (X, W))
    dx, dw = torch.autograd.grad(formula(torch, x, w).sin().sum(), (x, w), create_graph=True)
    out = dx * dw.square().mean()
    (out * x.detach()).sum().backward()

    model = nn.Sequential([with_gradients(formula, W)], dtype="float64", backend=backend)
    close = dict(rtol=1e-9, atol=1e-9)
    assert_allclose(model.forward(X, training=True), out.detach(), **close)
    assert_allclose(model.backward(X), x.grad, **close)
    assert_allclose(model.layers[0].dW, w.grad, **close)


@pytest.mark.parametrize("name", FORMULAS)
def test_fit_makes_no_copy_of_the_weights_for_each_sample(name, rng):
    formula, row, shape = FORMULAS[name]
    X, W = rng.normal(size=(50, *row)), rng.normal(size=shape)
    model = nn.Sequential([Grouped(lambda x, W: formula(np, x, W), W)], dtype="float64")
    expected = formula(np, X, W)
    assert_allclose(model.predict(X), expected, atol=1e-12)
    model.fit(X, expected + 1, loss="mse", batch_size=32)
    ops = {c.op for stage in model._learner._trainer.runner.program.stages for c in stage.calls}
    assert {"grouped_product", "grouped_outer_sum"} <= ops and "stacked_product" not in ops


def test_both_ops_export_to_onnx(rng, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    formula, row, shape = FORMULAS["columns"]
    X = rng.normal(size=(5, *row)).astype("float32")
    model = nn.Sequential([with_gradients(formula, rng.normal(0, 0.3, shape))])
    expected = model.predict(X)
    model.to_onnx(path := tmp_path / "grouped.onnx")
    session = runtime.InferenceSession(path)
    (found,) = session.run(None, {session.get_inputs()[0].name: X})
    assert_allclose(found, expected, atol=1e-4)
