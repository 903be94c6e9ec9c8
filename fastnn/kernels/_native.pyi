"""What every compiled build (`_avx2_float32` and its siblings) offers.

Nothing here checks sizes: the callers do, and they are the only way in.
"""

from enum import IntEnum
from typing import Any

import numpy as np

VECTOR_LANES: int
BUNDLE_SAMPLES: int
OPENMP: bool

class Kernel(IntEnum): ...  # type: ignore[misc]  # the members are listed in dispatch.pxi

def cpu_features() -> dict[str, bool]: ...
def openmp_limits() -> tuple[int, int]:
    """OpenMP's limit for the calling thread, and the number of cores it may run on."""

def scratch_bytes(widest: int, outputs: int, convolves: bool) -> int:
    """A thread's scratch memory, given the widest matrix and the loss's number of outputs.

    A step that `convolves` also needs room to unfold patches.
    """

def address_of(array: np.ndarray) -> int: ...

class Plan:
    """An encoded step. `workspace` is shared out to the threads; `memory` is only kept alive.

    Unless it is 0, `first_sending_stage` is where a second version of the whole step begins.
    """

    threads: int
    def __init__(
        self,
        stages: bytes,
        calls: bytes,
        workspace: np.ndarray,
        threads: int,
        memory: Any,
        first_sending_stage: int,
    ) -> None: ...
    def bind(self, place: int, array: np.ndarray) -> None: ...
    def unbind(self) -> None: ...
    def run(
        self, table: np.ndarray, first_stage: int, end_stage: int, threads: int, last: bool
    ) -> None:
        """Runs these stages once for each row of the table of steps; `last` marks them done.

        Several threads that take too long return early, with some rows not done.
        """
    def predict(self, X: np.ndarray, out: np.ndarray, threads: int) -> bool:
        """Runs one inference step on all of X, and says whether X was finite."""

def run_kernel(
    kernel: int,
    splits: bytes,
    samples: int,
    threads: int,
    arrays: tuple[np.ndarray | None, ...],
    numbers: tuple[float, ...],
    step_values: tuple[float, ...],
    tasks: int,
) -> float:
    """Runs one kernel on vectors and matrices of this precision, or contiguous masks of bytes.

    An array whose rows are not contiguous whole vectors goes through a padded copy.
    `splits` has a letter for each array: r (threads share its rows), c (its columns) or -.
    R and C are written, U is r updated in place, and P has a block of rows for each of `tasks`
    fixed shares of the batch to sum into; without a P, `tasks` is 0.
    `samples` is the length of the batch that r divides; it is 0 when r goes together with c.
    `step_values` are the first fields of the step, in the order of `Step` in matrix.pxi.
    Returns the step's loss.
    """
