"""Ways to run one compiled kernel on checked arrays. `_native.pyi` explains the letters.

Every sum is taken in an order that depends on shapes alone, never on the number of threads.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from ._builds import build_for, kernel_codes
from ._crowding import crowding
from ._threads import threads_for

# Work is counted in multiply-adds of a matrix product.
WORK_FOR_A_THREAD = 1_000_000  # with less, starting the thread costs more than it saves
ELEMENT = 32  # the work of reading an element and writing one
MOST_TASKS = 256
TASK_ROWS = 128  # a task with partial sums of its own should have at least this many rows
LINE = 256  # elements in a row, when an array is only a run of numbers

_CODES = kernel_codes()


@cache
def _compiled(itemsize: int) -> Any:
    # glibc hands freed memory back to the system once there is twice as much of it as the largest
    # block freed so far, and faulting it in again takes longer than most kernels do. Freeing one
    # large block, never touched, lets the next call's results reuse the memory of the last.
    np.empty(2**24, np.uint8)
    return build_for("float64" if itemsize == 8 else "float32").run_kernel


def run(
    kernel: str,
    splits: bytes,
    arrays: tuple[Any, ...],
    samples: int,
    work: int,
    numbers: tuple[float, ...] = (),
    step: tuple[float, ...] = (),
    tasks: int = 0,
) -> float:
    """Returns the step's loss, which only a few kernels set."""
    threads = threads_for(work / WORK_FOR_A_THREAD)
    compiled = _compiled(arrays[0].itemsize)
    if threads == 1:  # a small call would feel the detour
        return compiled(_CODES[kernel], splits, samples, 1, arrays, numbers, step, tasks)
    arguments = (_CODES[kernel], splits, samples, threads, arrays, numbers, step, tasks)
    return crowding.watch(threads, compiled, *arguments)


def run_on_elements(
    kernel: str,
    splits: bytes,
    arrays: tuple[np.ndarray, ...],
    numbers: tuple[float, ...] = (),
    step: tuple[float, ...] = (),
) -> None:
    """For arrays of one shape; masks, and those that are written, are contiguous.

    They are cut into rows of whole vectors and a remainder, so only the remainder needs a copy.
    """
    lines, rest = divmod(arrays[0].size, LINE)
    absent = (None,) * (len(splits) - len(arrays))  # such as the velocity of plain SGD
    if rest:
        flat = [X.ravel() for X in arrays]
        run(kernel, splits, tuple([X[-rest:] for X in flat]) + absent, 1, 0, numbers, step)
        arrays = tuple([X[:-rest] for X in flat])
    if lines:
        body = tuple([X.reshape(lines, LINE) for X in arrays])
        run(kernel, splits, body + absent, lines, lines * LINE * ELEMENT, numbers, step)


def tasks_for(rows: int, least_rows: int = TASK_ROWS) -> int:
    """The number of shares to sum these rows in. Short sums also round less than one long one."""
    return max(1, min(rows // least_rows, MOST_TASKS))


def run_sums(
    kernel: str,
    splits: bytes,
    inputs: tuple[np.ndarray, ...],
    sums: tuple[np.ndarray, ...],
    samples: int,
    tasks: int,
    work: int,
    numbers: tuple[float, ...] = (),
) -> None:
    """For a kernel that sums over the batch: each task sums its share, and these are added."""
    if tasks == 1:
        run(kernel, splits, inputs + sums, samples, 0, numbers, (), 1)
        return
    shares = [np.empty((tasks, *total.shape), total.dtype) for total in sums]
    stacked = tuple(share.reshape(-1, share.shape[-1]) for share in shares)
    run(kernel, splits, inputs + stacked, samples, work, numbers, (), tasks)
    for share, total in zip(shares, sums, strict=True):
        np.add.reduce(share, out=total)


def column_sums(X: np.ndarray, sums: np.ndarray) -> None:
    rows = len(X)
    if rows <= TASK_ROWS:
        run("column_sums", b"cC", (X, sums), 0, X.size * ELEMENT // 4)
    else:
        run_sums("column_sums", b"rP", (X,), (sums,), rows, tasks_for(rows), X.size * ELEMENT // 4)
