"""Shape patterns, and what is checked when an op is declared."""

import re

import numpy as np
import pytest

from fastnn._graph.graph import Graph
from fastnn._graph.op import Op
from fastnn._graph.symbol import Symbol
from fastnn._ops import OPS
from fastnn.reference.window import Window

WINDOW = {"window": Window.over((7, 5), 3, (2, 1), "valid")}


@pytest.mark.parametrize(
    ("name", "given", "settings", "expected"),
    [
        ("dense_forward", [(5, 3), (4, 3), (4,)], {}, [(5, 4)]),
        ("dense_forward", [(5, 2, 6, 3), (4, 3), None], {}, [(5, 2, 6, 4)]),
        ("dense_forward", [(3,), (4, 3), None], {}, [(4,)]),
        ("layernorm_forward", [(5, 2, 3), (3,), (3,)], {}, [(5, 2, 3), (5, 2, 1), (5, 2, 1)]),
        ("mse_loss", [(5, 2), (5, 2), (5, 1)], {}, [(), (5, 2)]),
        ("convolve", [(2, 7, 5, 4), (6, 3, 3, 4), None], WINDOW, [(2, 3, 3, 6)]),
        ("average_pool_gradient", [(2, 3, 3, 4)], WINDOW, [(2, 7, 5, 4)]),
        ("concatenate", [(5, 1), (5, 2), (5, 4)], {"axis": 1}, [(5, 7)]),
    ],
)
def test_the_shapes_of_the_outputs(name, given, settings, expected):
    assert OPS[name].shapes(given, settings) == expected


MISFITS = {
    "b must have shape (4,), with as many units as W, not (3,)": (
        ("dense_forward", [(5, 3), (4, 3), (3,)], {})
    ),
    "b must have shape (4,), not (4, 1)": ("dense_forward", [(5, 3), (4, 3), (4, 1)], {}),
    "W must have the axes (units, inputs), not shape (3,)": (
        ("dense_forward", [(5, 3), (3,), None], {})
    ),
    "dA must have shape (5, 3), like A, not (3, 5)": ("relu_backward", [(3, 5), (5, 3)], {}),
    "mask must have shape (5, 3), like dout, not (3,)": ("dropout_backward", [(5, 3), (3,)], {}),
    "weights must have shape (5, 1), not (5, 2)": ("mse_loss", [(5, 2)] * 3, {}),
    "A must have shape (2, 7, 5, 4), to fit the window, not (2, 8, 5, 4)": (
        ("max_pool", [(2, 8, 5, 4)], WINDOW)
    ),
    "var must have shape (5, 1), to fit Z, not (4, 1)": (
        ("layernorm_backward", [(5, 3), (5, 3), (3,), (5, 1), (4, 1)], {})
    ),
    "rows of shape (2, 3) cannot take the shape (7,)": ("reshape", [(5, 2, 3)], {"shape": (5, 7)}),
    "may differ only in the last axis": ("concatenate", [(5, 2, 3), (5, 4, 3)], {"axis": 2}),
}


@pytest.mark.parametrize("message", MISFITS)
def test_a_misfit_is_named(message):
    name, given, settings = MISFITS[message]
    with pytest.raises(ValueError, match=re.escape(message)):
        OPS[name].shapes(given, settings)


def test_only_outputs_with_samples_are_batches():
    with Graph(np.dtype("float32"), 5, training=True) as graph:
        vector = Symbol((3,))
        outputs = OPS["batchnorm_forward"](graph.input((3,)), vector, vector, eps=0.1)
        assert [x.batched for x in outputs] == [True, False, False]
        assert not OPS["tanh_forward"](vector).batched


def product(A, B):
    return A * B


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"changes": ("C",)}, "product has no operand C"),
        ({"optional": ("rest",)}, "product has no operand rest"),
        ({"reference": lambda B, A: A}, r"has \['A', 'B'\], but <lambda> takes \['B', 'A'\]"),
        ({"lower": lambda plan, A, out, B: None}, r"takes \['plan', 'A', 'out', 'B'\]"),
    ],
)
def test_a_record_that_contradicts_itself_is_refused(record, message):
    right = dict(reference=product, inputs={"A": "...", "B": "..."}, outputs={"out": "..."})
    assert Op(**right, lower=lambda plan, A, *others: None).name == "product"
    with pytest.raises(ValueError, match=message):
        Op(**right | record)
