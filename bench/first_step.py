"""The wait before a library's first step. This file imports none of them."""

import time
from dataclasses import replace
from importlib import import_module

from bench.module_cases import Case
from bench.sides import MODULE_SIDES, SIDES
from bench.worker import Worker

NOTHING_CACHED = {"JAX_ENABLE_COMPILATION_CACHE": "false"}


def in_this_process(side: str, case: Case) -> float:
    """Seconds to make the model and finish a step, with the library imported."""
    library = import_module(MODULE_SIDES[side])
    case = replace(case, steps=1)
    data = case.data()
    start = time.perf_counter()
    library.trainer(case, data)(1)
    return time.perf_counter() - start


def in_a_new_process(side: str, case: Case) -> float:
    with Worker(2, NOTHING_CACHED | (SIDES[side].environment or {})) as worker:
        return worker.call("bench.first_step:in_this_process", side, case)
