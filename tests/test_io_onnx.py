"""Exported models against ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from io_networks import NETWORKS, Noisy, data_for, trained

import fastnn as nn

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("onnx") / "model.onnx"


def assert_runtime_agrees(model, X, path):
    model.to_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    for rows in X[:1].astype(model.dtype), X.astype(model.dtype):
        (out,) = session.run(["output"], {"input": rows})
        np.testing.assert_allclose(out, model.predict(rows), rtol=0, atol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer(name, dtype, path):
    model, X, _ = trained(name, dtype=dtype)
    assert_runtime_agrees(model, X, path)


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ((4,), [nn.Dropout()]),
        ((4, 3), [nn.BatchNorm(), nn.Concat([nn.LayerNorm(), []]), nn.Flatten()]),
        ((5, 4, 2), [nn.BatchNorm(), nn.Conv2D(3, 2)]),
        ((2, 3, 4, 5), [nn.BatchNorm(), nn.Residual(nn.Tanh())]),
    ],
)
def test_rows_of_any_shape(shape, layers, path):
    model, X = nn.Sequential(layers, seed=0), data_for(shape)[0]
    model.forward(2 * X + 1, training=True)  # moves the running statistics
    assert_runtime_agrees(model, X, path)


sizes = st.tuples(st.integers(1, 4), st.integers(1, 4))


@settings(max_examples=60)
@given(st.sampled_from([nn.MaxPool2D, nn.AvgPool2D, None]), sizes, sizes, st.integers(0, 3))
def test_any_window(path, pool, size, stride, kind):
    padding = ["same", "valid", (size[0] - 1, size[1] // 2), (0, size[1] - 1)][kind]
    window = dict(stride=stride, padding=padding)
    layer = pool(size, **window) if pool else nn.Conv2D(3, size, **window)
    # ONNX Runtime has other kernels for channels that come in eights, after a convolution.
    model = nn.Sequential([nn.Conv2D(16, 1), layer], seed=0).build((7, 6, 2))
    assert_runtime_agrees(model, data_for((7, 6, 2), rows=3)[0], path)


def test_bn_inception(path):
    model, X = nn.models.bn_inception(1000, seed=0), data_for((224, 224, 3), rows=2)[0]
    model.forward(X, training=True)
    assert model.predict(X[:1]).std() > 0.1  # or agreeing to 1e-5 would say little
    assert_runtime_agrees(model, X, path)


def test_refusals_leave_no_file(tmp_path):
    model = nn.Sequential([nn.Residual(Noisy())])
    with pytest.raises(ValueError, match="no weights yet"):
        model.to_onnx(tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="layers.0.branches.0.0 to ONNX: Noisy"):
        model.build(3).to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
