"""Every declared split gives the bits of one thread, when one thread plays several in reverse."""

from contextlib import contextmanager
from functools import cache, partial
from itertools import cycle, product

import numpy as np
import pytest
from model_helpers import state, threads
from op_cases import DIRECT, DTYPES, LOWERED, assert_same_bits, direct_call, draw, in_a_graph
from scipy.sparse import csr_array
from tensor_helpers import model_of

import fastnn as nn
from fastnn import functional as F
from fastnn._compiler.planner import Planner
from fastnn._compiler.program import Program
from fastnn._compiler.schedule import Schedule
from fastnn._native.splits import KERNELS, Split
from fastnn._ops import PRIMITIVES, losses, updates
from fastnn._tensors.tensor import symbol_of

PLAYED = 3
# Rows, columns and inputs.
SIZES = [(2, 3, 1), (49, 129, 17), (33, 20, 70), (131, 70, 90), (1103, 40, 33)]
# For what only a whole step does: the hidden layers, the shape of a row, and the batch size.
NETWORKS = {
    "bundles": (lambda: [nn.Dense(7), nn.ReLU()], (3,), 600),
    "a wide input": (lambda: [nn.Dense(40), nn.Tanh()], (700,), 50),
    "many images": (lambda: [nn.Conv2D(4, 3), nn.Flatten()], (8, 8, 1), 24),
    "many tiles": (lambda: two_convolutions(17), (8, 9, 16), 24),
    "few tiles": (lambda: two_convolutions(70), (6, 7, 16), 5),
    "sparse, by inputs": (lambda: [nn.Dense(40)], (700,), 50),
    "sparse, by units": (lambda: [nn.Dense(90)], (100,), 50),
    "sparse, by samples": (lambda: [nn.Dense(9)], (70,), 1200),
}
# For the primitives. Each is run on a batch, and on a copy that is no batch.
ELEMENTWISE = [name for name in PRIMITIVES if f"{name}_each" in KERNELS]
FORMULAS = {
    "views": lambda x: np.concatenate([x[:, ::2], x.mean(0) + np.zeros_like(x)], 1).mT[..., 1:],
    "copies": lambda x: F.stop_gradient(x).copy() + x.astype(float),
    "reductions": lambda x: x.max(1, keepdims=True) * F.softmax(x).sum(2, keepdims=True) + x.max(0),
    "noise": lambda x: x * F.uniform_like(x),
    "lookups": lambda x: x[:, [2, 0, 2]] + F.take(x.sum(1), (x[:, :3, 0] > 0) * 35),
    "products": lambda x: x @ x.mT @ x @ (x[:, 0].T @ x[:, 1]) / 99,
    "groups": lambda x: x[:, :, None] @ (x.mean(0)[:, None] * x.mean(0)[..., None]),
    "no gradient": lambda x: nn.grad(lambda _: x.sum())(x),
}


def two_convolutions(filters):
    return [nn.Conv2D(filters, 3), nn.Tanh(), nn.Conv2D(filters, 3), nn.Flatten()]


@contextmanager
def noting(shared):
    """Adds to `shared` each split that is compiled into a stage with more than one task."""
    laid_out = Program.laid_out

    def note(program):
        for stage in program.stages:
            units = (stage.extent or program.plan.graph.rows) / stage.unit
            several = min(units, stage.tasks or PLAYED, stage.most_threads) > 1
            shared.update(c.split for c in stage.calls if several or is_one_task(c.split))
        return laid_out(program)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Program, "laid_out", note)
        yield


def is_one_task(split):
    return "alone" in split.shares or split is losses.TALLY  # whose operand is one number


def by_alternatives(run, choice=-1):
    """Where a lowering offers a choice, always takes the same, as it might after other ops."""
    add = Schedule.add

    def add_chosen(schedule, splits, *operands, **settings):
        add(
            schedule, splits if isinstance(splits, Split) else splits[choice], *operands, **settings
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Schedule, "add", add_chosen)
        patch.setattr(Planner, "by_columns", lambda plan, gradient: True)
        return run()


def trained(name):
    layers, shape, rows = NETWORKS[name]
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows + 3, *shape)), rng.integers(3, size=rows + 3)
    if name.startswith("sparse"):
        X = csr_array(X * (X > 2))
    model = nn.Sequential([*layers(), nn.Dense(3)], seed=0)
    history = model.fit(X, y, loss="cross_entropy", optimizer=nn.SGD(0.1), batch_size=rows)
    return [state(model), model.predict(X), np.array(history["loss"])]


def in_a_module(formula, shape):
    """Its values and gradient by hand, and then the loss and the weight of a step."""
    X = np.random.default_rng(0).uniform(-0.5, 1, shape)
    model = model_of(lambda self, x: formula(x * self.w))
    out = model.forward(X)
    gradient = model.backward(np.sin(out))
    history = model.fit(X, np.sin(out), loss="mse", batch_size=None)
    return [out, gradient, state(model), np.array(history["loss"])]


def on_no_batch(formula, x):
    return formula(x.T.T)


def broadcast_every_way(op, x):
    """Each operand is a whole batch, one row or one column."""
    x = abs(x) + 0.1
    kinds = [x, x.mean(0), x.mean(1, keepdims=True)]
    choices = [*product(map(symbol_of, kinds), repeat=len(op.inputs))]
    # A step reads past a broadcast, and then no operand need be as large as the result.
    choices += [[symbol_of(np.broadcast_to(v, x.shape)) for _ in op.inputs] for v in kinds[1:]]
    results = [nn.Tensor(op(*operands)) for operands in choices]
    return np.stack([out for out in results if out.shape[1:] == x.shape[1:]], 1)


def runs_in_a_module(name):
    if name in ELEMENTWISE:
        yield partial(in_a_module, partial(broadcast_every_way, PRIMITIVES[name]), (37, 41))
        return
    for shape in [(37, 3, 41), (131, 4, 19)]:
        yield partial(in_a_module, FORMULAS[name], shape)
        yield partial(in_a_module, partial(on_no_batch, FORMULAS[name]), shape)


def runs_of(name):
    if name in (*ELEMENTWISE, *FORMULAS):
        for run in runs_in_a_module(name):
            yield from (partial(by_alternatives, run, choice) for choice in (0, -1))
        return
    if name in NETWORKS:
        yield partial(trained, name)
        return
    for (*size, inputs), dtype in zip(SIZES, cycle(DTYPES)):
        case = draw(name, *size, dtype, inputs=inputs)
        yield partial(in_a_graph, case)
        yield partial(by_alternatives, partial(in_a_graph, case))
        if name in DIRECT:
            yield lambda case=case: direct_call(case)()


def check(name):
    """Compares the bits, and returns the splits that this put to the test."""
    shared = set()
    for run in runs_of(name):
        with threads(1):
            expected = run()
        with threads(-PLAYED), noting(shared):
            assert_same_bits(run(), expected)
    return shared


checked, NAMES = cache(check), [*LOWERED, *NETWORKS, *ELEMENTWISE, *FORMULAS]


@pytest.mark.parametrize("name", NAMES)
def test_tasks_in_reverse_give_the_same_bits(name):
    assert checked(name)


def test_every_split_was_put_to_the_test():
    shared = set().union(*map(checked, NAMES))
    missed = [split for split in Split.every if split not in shared]
    assert not missed, f"add a size or a network that shares these out: {missed}"


def test_a_wrong_split_is_noticed(monkeypatch):
    monkeypatch.setattr(Split, "every", [])
    # A unit's weights are a column, so a thread with some of the rows sees only part of its length.
    monkeypatch.setattr(updates, "MAX_NORM", Split("max_norm", rows="Wt"))
    with pytest.raises(AssertionError, match="not equal"):
        check("max_norm")
