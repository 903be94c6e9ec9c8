"""Operands and settings for any op, drawn from its record, and the ways to run it on them.

A new op needs nothing here, unless it has a setting with no default, or an operand with a domain.
"""

import inspect
from typing import NamedTuple

import numpy as np

from fastnn._compiler.direct import Function
from fastnn._compiler.native import NativeRunner
from fastnn._graph import steps
from fastnn._graph.graph import Graph
from fastnn._graph.op import Op
from fastnn._graph.reverse import without_unread
from fastnn._graph.shapes import is_batched
from fastnn._graph.steps import PerStep
from fastnn._ops import OPS, PRIMITIVES
from fastnn.layers.parameter import Parameter
from fastnn.reference.pooling import max_pool
from fastnn.reference.window import Window

DTYPES = ["float32", "float64"]

# Left out are those that read or write a data set, which the tests of whole models cover.
# The primitives have no patterns to draw from; tests/tensors covers them.
LEFT_OUT = ("gather", "scatter", "report_loss", *PRIMITIVES)
LOWERED = [name for name, op in OPS.items() if op.lower and name not in LEFT_OUT]
# These take any number of inputs, or need more of a step than a direct call has.
ONLY_IN_A_GRAPH = ("clip_gradients", "penalize", "update_running_statistics")
DIRECT = [name for name in LOWERED if name not in ONLY_IN_A_GRAPH]

# Either side of a vector, a tile, a strip, a task and a block of the product, for every build.
ROWS = [1, 2, 3, 5, 6, 7, 8, 9, 13, 23, 25, 49, 65, 257, 515]
COLUMNS = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 63, 64, 65, 80, 127, 129]
DEPTHS = [1, 3, 8, 17, 64, 255, 257, 520]
SIZES = [(ROWS[i * 7 % len(ROWS)], columns) for i, columns in enumerate(COLUMNS)]
SIZES += [(rows, COLUMNS[-1 - i]) for i, rows in enumerate(ROWS)] + [(2100, 5)]

BETAS, ADAM_STEP = (0.8, 0.9), 3
# By name, the values to choose from. Any other setting keeps the reference's default.
SETTINGS = {
    "eps": [0.1],  # keeps the gradient of one or two values, which nearly cancels, well conditioned
    "slope": [0.2],
    "p": [0.3],
    "seed": [PerStep(steps.COUNT, 2**40)],
    "scale": [1.0],
    "delta": [0.7],
    "label_smoothing": [0.0, 0.1],
    "rate": [0.1],
    "rows": [PerStep(steps.ROWS)],
    "pixels": [4],
    "lr": [PerStep(steps.RATE)],
    "step": [PerStep(steps.MOMENT_COUNT)],
    "betas": [BETAS],
    "momentum": [0.9],
    "dampening": [0.2],
    "nesterov": [False, True],
    "weight_decay": [0.0, 0.3],
    "l1": [0.4],
    "l2": [0.0, 0.2],
    "proximal": [False, True],
    "limit": [1.5, 1000.0],
}
# By name, how normal draws become an operand's values.
DOMAINS = {
    **dict.fromkeys(("var", "running_var", "squares", "second", "weights"), np.square),
    "y": lambda X: np.minimum(abs(X), 1),
    "mask": lambda X: X > 0,
    "winners": lambda X: np.floor(3 * abs(X)) - 1,
}


class Case(NamedTuple):
    op: Op
    inputs: list  # None for one that is left out
    settings: dict
    rows: int

    def __str__(self):
        return f"{self.op} on {[np.shape(X) for X in self.inputs]} with {self.settings}"

    @property
    def dtype(self):
        return self.inputs[0].dtype

    @property
    def names(self):
        return _input_names(self.op)

    @property
    def step(self):
        """The row of the table of steps."""
        first, second = (1 - beta**ADAM_STEP for beta in BETAS)
        corrections = dict(first_correction=first, second_correction=second)
        return steps.told(rows=self.rows, count=5, rate=0.1, moment_count=ADAM_STEP, **corrections)

    def plain_settings(self):
        """With numbers in the place of those that a step looks up."""

        def looked_up(setting):
            number = self.step[setting.column]
            return number if setting.column == steps.RATE else int(number) + setting.offset

        return {k: looked_up(v) if isinstance(v, PerStep) else v for k, v in self.settings.items()}

    def changed(self, inputs):
        pairs = zip(self.names, inputs, strict=True)
        return [X for name, X in pairs if name in self.op.changes and X is not None]


def _input_names(op):
    """An op that takes any number of inputs gets three."""
    return [*op.inputs] * (3 if inspect.getfullargspec(op.reference).varargs else 1)


def _window(rows, rng):
    size, stride = rng.integers(1, 4, 2).tolist(), rng.integers(1, 3, 2).tolist()
    padding = ["same", "valid", (size[0] - 1, 0)][rng.integers(3)]
    return Window.over((3 + rows % 7, 3 + rows % 11), size, stride, padding)


def draw(name, rows, columns, dtype, *, pixels=(), settings=None, **axes):
    """A case with a batch of `rows`. What is not given varies from one size to the next.

    `pixels` are further leading axes, and `axes` sets the lengths of others by name.
    """
    op, rng = OPS[name], np.random.default_rng([rows, columns])
    parameters = inspect.signature(op.reference).parameters
    choices = SETTINGS | {
        "window": [_window(rows, rng)],
    }
    settings = {
        key: choices[key][rng.integers(len(choices[key]))] if key in choices else given.default
        for key, given in parameters.items()
        if key not in (*op.inputs, "out", "mask", "wanted")
    } | (settings or {})
    if missing := [key for key, value in settings.items() if value is inspect.Parameter.empty]:
        raise LookupError(f"add {missing}, which {name} takes, to SETTINGS in {__file__}")

    lengths = {"1": 1, "inputs": rng.choice(DEPTHS), "filters": rng.choice([1, 7, 16, 33])}
    if "window" in settings:
        rows, lengths = 1 + rows % 5, lengths | settings["window"]._asdict()
    lengths |= {"samples": rows, **axes}

    inputs = []
    for key in _input_names(op):
        pattern = op.inputs[key].split() + ["columns"] * (op.inputs[key] == "...")
        shape = [int(lengths.get(axis, columns)) for axis in pattern if axis != "..."]
        X = rng.standard_normal([rows, *pixels] * ("..." in pattern) + shape, dtype)
        may_be_none = parameters[key].default is None or "None" in str(parameters[key].annotation)
        if key == "maximum":
            X = max_pool(inputs[-1], settings["window"])
        inputs.append(None if may_be_none and rng.random() < 0.3 else DOMAINS.get(key, np.copy)(X))
    return Case(op, inputs, settings, lengths["samples"])


def cases(name, dtype, sizes=SIZES):
    """At each size; and with images, if the op takes a batch with any leading axes."""
    op = OPS[name]
    for size in sizes[:: 3 if "window" in op.asks else 1]:
        yield draw(name, *size, dtype)
    yield draw(name, 1103, 17, dtype, inputs=9)  # tall, so that sums over rows are shared out
    if not op.changes and any(pattern.startswith("...") for pattern in op.inputs.values()):
        yield draw(name, 3, 17, dtype, pixels=(2, 3))
        yield draw(name, 40, 3, dtype, pixels=(5, 4))


# Each way to run a case returns a list: the outputs, and then the inputs that the op changes.


def by_reference(case):
    """In float64, whatever the case's precision."""
    inputs = [X if X is None or X.dtype == bool else X.astype(float) for X in case.inputs]
    results = case.op.reference(*inputs, **case.plain_settings())
    outputs = results if isinstance(results, tuple) else [results] * len(case.op.outputs)
    return [*outputs, *case.changed(inputs)]


def direct_call(case, transposed=False):
    """Compiles the op, and returns a function that runs it."""
    op, inputs = case.op, [X if X is None else X.copy() for X in case.inputs]
    present = [X for X in inputs if X is not None]
    transposed |= op.name.startswith(("convolve", "max_norm"))  # which know no other layout
    function = Function(op, case.dtype, tuple(X.shape for X in present), case.settings, transposed)
    outputs = [np.full(shape, np.nan, dtype) for shape, dtype in function.outputs]
    arrays, step, changed = [*present, *outputs], case.step, case.changed(inputs)

    def run():
        reported = function.run(arrays, step)
        return [reported] * (op.reports is not None) + outputs + changed

    return run


def in_a_graph(case, without=()):
    """The optional outputs in `without` are left out, and give None."""
    with Recorded(case) as graph:
        case.op(*graph.inputs, **case.settings)
    (node,) = graph.nodes
    read = {x for name, x in zip(case.op.outputs, node.outputs, strict=True) if name not in without}
    graph.nodes[0] = node = without_unread(node, read)
    return graph.results([*node.outputs, *case.changed(graph.inputs)])


class Recorded(Graph):
    """A graph that holds a case's inputs as a model would: as batches, or as parameters."""

    def __init__(self, case):
        super().__init__(case.dtype, case.rows, training=True)
        self.step, self.batches = case.step, {}
        patterns = [case.op.inputs[name] for name in case.names]
        self.inputs = [
            None if X is None else self.given(X, is_batched(pattern) and not case.op.changes)
            for X, pattern in zip(case.inputs, patterns, strict=True)
        ]

    def given(self, X, batched=True):
        if not batched:
            x = self._parameter(X.shape)
            x.array[...] = X
            return x
        x = self.input(X.shape[1:])
        x.is_mask, self.batches[x] = X.dtype == bool, X
        return x

    def _parameter(self, shape):
        parameter = Parameter("", shape, 0, penalized=False, learned=True)
        parameter.offset = 0
        return parameter.within(np.zeros(parameter.size(self.dtype.itemsize), self.dtype))

    def results(self, tensors, backend=NativeRunner):
        """Runs one step, and returns these tensors' values."""
        for x in filter(None, tensors):
            if x.batched:
                self.kept.add(x)
            elif x.column is None and x.array is None:
                home = self._parameter(x.shape)
                x.array, x.storage, x.transposed = home.array, home.storage, True
                x.array[...] = np.nan  # in case a kernel skips a value or adds to what is there
        runner, table = backend(self), np.array([self.step], float)
        runner.step = table[0]
        for x, X in self.batches.items():
            runner.write(x, X)
        runner.run(table)
        return [x and (runner.read(x) if x.column is None else table[0, x.column]) for x in tensors]


def assert_close(found, exact, dtype, where=""):
    """Within 40 roundings of the largest value. `exact` was computed in float64."""
    for X, expected in zip(found, exact, strict=True):
        assert np.shape(X) == np.shape(expected), where
        if isinstance(X, np.ndarray):
            assert X.dtype == (bool if expected.dtype == bool else dtype), where
        # A loss's gradient is small because it is divided by the number of rows.
        scale = max(np.abs(expected).max(), 1 / np.size(expected) if "loss" in where else 1)
        error = np.abs(np.subtract(X, expected, dtype=float)).max()
        assert error <= 40 * np.finfo(dtype).eps * scale, where


def assert_same_bits(found, expected):
    for X, Y in zip(found, expected, strict=True):
        np.testing.assert_array_equal(X, Y, strict=True)
