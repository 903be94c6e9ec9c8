"""Seeded random programs over every function that tensors take.

For a longer search, FASTNN_EXPRESSIONS=1000 adds that many programs.
"""

import os
from contextlib import contextmanager

import pytest
from expression_checks import check_against_numpy, check_derivatives, check_training
from expression_forms import FIRST_ORDER_ONLY, FORMS, NOISY
from expressions import TALL, Program, smooth_program

from fastnn._tensors.tensor import FUNCTIONS

KEYS = list(FORMS)
DTYPES = ["float64", "float32"]
MORE = int(os.environ.get("FASTNN_EXPRESSIONS", "0"))


def name_of(key):
    return getattr(key, "__name__", key)


@contextmanager
def showing(program):
    try:
        yield program
    except Exception as error:
        error.add_note(str(program))
        raise


def test_every_function_has_a_form():
    assert {key for key in FORMS if callable(key)} == set(FUNCTIONS)


@pytest.mark.parametrize("key", KEYS, ids=name_of)
def test_each_function(key, monkeypatch):
    seed, calls = KEYS.index(key), []
    program = Program(seed, key, length=2, without=NOISY)
    if function := FUNCTIONS.get(key):
        monkeypatch.setitem(FUNCTIONS, key, lambda *a, **k: calls.append(a) or function(*a, **k))
    with showing(program):
        (check_training if key in NOISY else check_against_numpy)(program, DTYPES[seed % 2])
    assert calls or not function, "its form does not call it"


@pytest.mark.parametrize("seed", range(1000, 1020 + MORE))
def test_long_programs_in_training(seed):
    batches = TALL[seed // 10 % 2] if seed % 10 == 9 else None
    with showing(Program(seed, length=7, batches=batches)) as program:
        check_training(program, DTYPES[seed // 3 % 2])
        if not program.used & NOISY:
            check_against_numpy(program, DTYPES[seed // 3 % 2])


@pytest.mark.parametrize("seed", range(10 + MORE // 4))
def test_derivatives_within_forward(seed):
    smooth = [key for key in KEYS if key not in NOISY | FIRST_ORDER_ONLY]
    with showing(smooth_program(seed, smooth[-1 - 3 * seed % len(smooth)])) as program:
        check_derivatives(program, DTYPES[seed % 2])
        check_training(program, DTYPES[seed % 2], order=1)
