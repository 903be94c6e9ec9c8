"""Exported models against ONNX Runtime."""

import copy
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from io_networks import NETWORKS, Noisy, Standardizing, data_for, far_from_zero, trained

import fastnn as nn
from fastnn._ops import OPS

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("onnx") / "model.onnx"


def assert_runtime_agrees(model, X, path):
    atol = 1e-5 if model.dtype == "float32" else 1e-13
    model.to_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    for rows in X[:1].astype(model.dtype), X.astype(model.dtype):
        (out,) = session.run(["output"], {"input": rows})
        np.testing.assert_allclose(out, model.predict(rows), rtol=0, atol=atol, strict=True)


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
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rows_of_any_shape(shape, layers, dtype, path):
    model, X = nn.Sequential(copy.deepcopy(layers), seed=0, dtype=dtype), data_for(shape)[0]
    model.forward(2 * X + 1, training=True)  # moves the running statistics
    assert_runtime_agrees(model, X, path)


sizes = st.tuples(st.integers(1, 4), st.integers(1, 4))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@settings(max_examples=60)
@given(st.sampled_from([nn.MaxPool2D, nn.AvgPool2D, None]), sizes, sizes, st.integers(0, 3))
def test_any_window(path, dtype, pool, size, stride, kind):
    padding = ["same", "valid", (size[0] - 1, size[1] // 2), (0, size[1] - 1)][kind]
    window = dict(stride=stride, padding=padding)
    layer = pool(size, **window) if pool else nn.Conv2D(3, size, **window)
    # ONNX Runtime has other kernels for channels that come in eights, after a convolution.
    model = nn.Sequential([nn.Conv2D(16, 1), layer], seed=0, dtype=dtype).build((7, 6, 2))
    assert_runtime_agrees(model, data_for((7, 6, 2), rows=3)[0], path)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_float64_graph_holds_no_float32(name, path):
    """The standard allows float32 in places where ONNX Runtime happens to use more."""
    trained(name, dtype="float64")[0].to_onnx(path)
    graph = onnx.load(path).graph
    assert not {"Cast", "LayerNormalization"} & {node.op_type for node in graph.node}
    assert not [a for node in graph.node for a in node.attribute if a.type == a.FLOAT]
    assert onnx.TensorProto.FLOAT not in {constant.data_type for constant in graph.initializer}


def test_float64_gelu_over_its_whole_range(path):
    x = np.concatenate([np.linspace(-40, 40, 8001), [0, 1e-300, -1e-9, 1e9, -1e200, 1e200]])
    nn.Sequential([nn.GELU()], dtype="float64").build(1).to_onnx(path)
    (out,) = onnxruntime.InferenceSession(path).run(["output"], {"input": x[:, None]})
    exact = [v * math.erfc(-v / math.sqrt(2)) / 2 for v in x]
    np.testing.assert_allclose(out[:, 0], exact, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("shape", [(3,), (4, 2, 3)])
def test_batch_norm_on_columns_far_from_zero(shape, path):
    assert_runtime_agrees(*far_from_zero(shape), path)


def test_a_subclass_exports_unless_its_predict_does_more(path):
    X = data_for((3,))[0]
    assert_runtime_agrees(Standardizing([nn.Dense(2)], scale=1).build(3), X, path)
    with pytest.raises(ValueError, match="its own predict does more"):
        Standardizing([nn.Dense(2)], scale=255).build(3).to_onnx(path)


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


def test_an_op_without_a_form_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(OPS["tanh_forward"], "onnx", None)
    model = nn.Sequential([nn.Dense(2), nn.Residual(nn.Tanh())]).build(3)
    with pytest.raises(ValueError, match="layers.1.branches.0.0 to ONNX: tanh_forward has no"):
        model.to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_nodes_are_named_after_their_layers(path):
    layers = [nn.Residual([nn.Dropout(), nn.ReLU()]), nn.GlobalAvgPool2D(), nn.Dense(2)]
    nn.Sequential(layers).build((5, 4, 3)).to_onnx(path)
    names = [node.name.rpartition("_")[0] for node in onnx.load(path).graph.node]
    assert names[:2] == ["layers.0.branches.0.1/Relu", "layers.0/Add"]
    assert {"layers.1/GlobalAveragePool", "layers.2/Gemm"} <= set(names)
