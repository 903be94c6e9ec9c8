"""A trace node by node, against the backward pass as a course derives it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn
from fastnn import functional as F

BACKENDS = ["native", "numpy"]
X, Y = np.random.default_rng(0).normal(size=(2, 5, 3))


class Normalize(nn.Module):
    def __init__(self):
        self.add_parameter("gamma", [2.0, 0.5, -1.0], penalized=True)
        self.add_parameter("beta", [0.0, 1.0, 3.0], penalized=True)

    def forward(self, Z):
        mu = Z.mean(axis=0)
        centred = Z - mu
        var = np.mean(centred**2, axis=0)
        s = np.sqrt(var + 1e-5)
        r = 1 / s
        Z_norm = centred * r
        out = self.gamma * Z_norm + self.beta
        return out


class Written(nn.Module):
    def __init__(self, function, **layers):
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, x):
        return self.function(self, x)


def traced(*layers, X=X, y=Y, loss="mse", backend="native", **options):
    model = nn.Sequential(list(layers), seed=0, dtype="float64", backend=backend)
    return model.trace(X, y, loss=loss, **options)


@pytest.mark.parametrize("backend", BACKENDS)
def test_batch_norm_has_the_gradients_of_the_course(backend):
    nodes = traced(Normalize(), backend=backend, regularizer=nn.L2(3.0)).nodes
    gamma, beta, m = np.array([2.0, 0.5, -1.0]), np.array([0.0, 1.0, 3.0]), len(X)
    centred, s = X - X.mean(0), np.sqrt(X.var(0) + 1e-5)
    out = gamma * centred / s + beta
    dout = 2 * (out - Y) / Y.size
    dr = (gamma * dout * centred).sum(0)
    dvar = -dr / s**3 / 2
    dcentred = gamma * dout / s + 2 / m * centred * dvar
    expected = {
        "out": (out, dout),
        "gamma": (gamma, (dout * centred / s).sum(0)),
        "beta": (beta, dout.sum(0)),
        "Z_norm": (centred / s, gamma * dout),
        "r": (1 / s, dr),
        "s": (s, -dr / s**2),
        "var": (X.var(0), dvar),
        "centred": (centred, dcentred),
        "mu": (X.mean(0), -dcentred.sum(0)),
        "Z": (X, dcentred - dcentred.sum(0) / m),
        "loss": (np.mean((out - Y) ** 2), 1),
    }
    for name, (value, gradient) in expected.items():
        assert_allclose(nodes[name].value, value, atol=1e-12, err_msg=name)
        assert_allclose(nodes[name].gradient, gradient, atol=1e-12, err_msg=name)


def test_a_node_is_one_thing_that_was_written():
    nodes = traced(Normalize()).nodes
    ops = " ".join(node.op for node in nodes)
    assert ops == "input mean - ** mean + sqrt / * parameter * parameter + target mse"
    centred = nodes["centred"]
    assert (centred.formula, centred.code, centred.position) == ("Z - mu", "centred = Z - mu", "0")
    assert centred.inputs == (nodes[0], nodes["mu"]) and centred.line[0] == __file__
    assert nodes["var"].formula == "mean(#3, axis=0)" and nodes[3].name == ""
    assert nodes["0.gamma"] is nodes["gamma"] and nodes[-1] is nodes["loss"]


def test_a_penalty_stays_out_of_gradients_that_share_memory_with_a_parameters():
    class Shifted(nn.Module):
        def __init__(self):
            self.add_parameter("b", np.ones(3), penalized=True)

        def forward(self, x):
            mu = x.mean(0)
            return x - (mu + self.b)

    plain, penalized = traced(Shifted()), traced(Shifted(), regularizer=nn.L2(5.0))
    assert_array_equal(penalized.nodes["mu"].gradient, plain.nodes["mu"].gradient)
    assert_allclose(penalized[0].db, plain[0].db + 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_row_loss_has_nodes_and_needs_no_y(backend):
    def loss(out, y):
        energy = (out["a"] ** 2).sum(axis=1)
        return energy + out["b"]

    def forward(self, x):
        return {"a": x["u"] * F.normal_like(x["u"]), "b": x["v"]}

    options = dict(X={"u": X, "v": Y[:, 0]}, y=None, loss=nn.RowLoss(loss), backend=backend)
    trace = traced(Written(forward), **options)
    energy, noise = trace.nodes["energy"], trace.nodes[2]
    assert noise.op == "normal_like" and noise.gradient is None
    assert_allclose(energy.value, ((X * noise.value) ** 2).sum(1))
    assert_allclose(energy.gradient, np.full(5, 0.2))
    assert_allclose(trace.nodes["X['u']"].gradient, 0.4 * X * noise.value**2)
    assert_allclose(trace[0].d_input["v"], np.full(5, 0.2))
    assert [node.op for node in trace.nodes.of("loss") if node.position == "loss"] == (
        ["**", "sum", "+", "mean"]
    )
    assert trace.loss == pytest.approx(np.mean(energy.value + Y[:, 0]))


def test_a_loss_that_takes_y_for_a_column_is_logged_once():
    nodes = traced(nn.Dense(1), y=Y[:, 0], loss=nn.RowLoss(lambda out, y: 2 * out - y)).nodes
    assert [node.op for node in nodes][4:] == ["target", "*", "-", "mean"]
    assert nodes[-2].inputs == (nodes[5], nodes["y"])


def recurrent(self, x):
    h = x
    for _ in range(3):
        h = np.tanh(self.cell(h))
    return h


def test_a_layer_that_is_called_again_has_a_record_and_a_node_for_each_call():
    trace = traced(Written(recurrent, cell=nn.Dense(3), idle=nn.Dense(2)))
    cell, nodes = trace["0.cell"], trace.nodes
    assert_allclose(cell.dW, sum(call.d_output.T @ call.input for call in cell.calls))
    assert_array_equal(nodes["W"].gradient, cell.dW)
    for call, h in zip(cell.calls, nodes.named("h"), strict=True):
        assert_allclose(h.value, np.tanh(call.input @ cell.W.T + cell.b))
        assert_allclose(call.d_output, h.gradient * (1 - h.value**2))
    with pytest.raises(AttributeError, match=r"called 3 times; use .calls\[0\].output"):
        _ = cell.output
    with pytest.raises(KeyError, match="3 nodes are named 'h'"):
        nodes["h"]
    with pytest.raises(KeyError, match="was not called"):
        trace["0.idle"]["output"]
    assert "calls[2].d_input" in repr(trace)


def test_plain_layers_and_branches_are_nodes():
    trace = traced(nn.Dense(3), nn.Residual([nn.Dense(3, bias=False), nn.ReLU()]))
    layers = [node for node in trace.nodes if node.kind == "layer"]
    assert [node.position for node in layers] == ["0", "1.0.0", "1.0.1", "1"]
    assert layers[3].inputs == (layers[2], layers[0])
    assert [x.name for x in layers[0].inputs] == ["X", "W", "b"]
    for node in layers:
        assert_array_equal(node.value, trace[node.position].output)
        assert_array_equal(node.gradient, trace[node.position].d_output)


def test_gradients_changes_in_place_and_idle_calls():
    def forward(self, x):
        same = x.reshape(len(x), 3)
        slope = nn.grad(lambda v: np.sin(v).sum())(same)
        slope *= 2
        fixed = F.stop_gradient(np.exp(x))
        return np.where(x > 0, slope, fixed)

    nodes = traced(Written(forward)).nodes
    first, second = nodes.named("slope")
    assert (first.op, second.formula, nodes["same"]) == ("grad", "slope * 2", nodes[0])
    assert_allclose(first.value, np.cos(X))
    assert_allclose(nodes["x"].gradient, -np.sin(X) * first.gradient)
    assert nodes["fixed"].inputs[0].gradient is None
    assert_array_equal(nodes[-3].inputs[0].value, X > 0, strict=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_transpose_that_training_skips_has_its_gradient(backend):
    def forward(self, x):
        flipped = x.T
        gram = x @ flipped
        return gram[:, :3]

    nodes = traced(Written(forward), backend=backend).nodes
    assert_allclose(nodes["flipped"].gradient, X.T @ nodes["gram"].gradient)


def test_a_layer_of_the_library_is_one_node_that_reads_its_mask():
    def forward(self, x):
        keep = x > 0
        return self.gru(x[:, :, None], mask=keep)

    node = traced(Written(forward, gru=nn.GRU(3))).nodes[-3]
    assert node.formula == "GRU(3)(#2, keep)"
    assert {x.position for x in node.inputs} == {"0", "0.gru.input", "0.gru.hidden"}


def test_parts_keep_their_numbers():
    nodes = traced(nn.Dense(3), Normalize()).nodes
    assert [node.name for node in nodes.around("r", 1)] == ["s", "r", "Z_norm"]
    assert [node.number for node in nodes[4:8][6:]] == [6, 7]
    assert nodes.of(1)["Z"] is nodes[3] and "W" not in nodes.of(1) and "W" in nodes
    with pytest.raises(IndexError, match="no node 0"):
        nodes.of(1)[0]
    with pytest.raises(KeyError, match="the names are X, W, b, Z, mu"):
        nodes["sigma"]


def test_text_stays_text_in_a_notebook():
    nodes = traced(Written(lambda self, x: x["<b>"] * (x["<b>"] < 1)), X={"<b>": X}).nodes
    assert "<b>" in repr(nodes) and "<b>" not in nodes._repr_html_()
    assert "&lt;b&gt;" in nodes._repr_html_()
