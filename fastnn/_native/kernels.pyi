"""What every compiled build (`_avx2_float32` and its siblings) offers.

Nothing here checks sizes: the compiler's plans are the only way in.
"""

from typing import Any

import numpy as np

KERNELS: bytes  # their table; see signatures.py
# Constants and the order of fields, so that Python need not repeat them.
CODES: dict[str, int]
LOSSES: dict[str, int]
PLACES: dict[str, int]
SIZES: dict[str, int]
STEP_FIELDS: tuple[str, ...]
WINDOW_FIELDS: tuple[str, ...]
OPENMP: bool

def openmp_limits() -> tuple[int, int]:
    """OpenMP's limit for the calling thread, and the number of cores it may run on."""

def scratch_bytes(widest: int, outputs: int, convolves: bool) -> int:
    """A thread's scratch memory, given the widest matrix and the loss's number of outputs.

    A step that `convolves` also needs room to unfold patches.
    """

def address_of(array: np.ndarray) -> int: ...

class Plan:
    """A step, from _compiler/encoding.py. The arena has `shared_bytes`, then each thread's own."""

    def __init__(
        self,
        stages: list[Any],
        calls: list[Any],
        arena: np.ndarray,
        shared_bytes: int,
        threads: int,
        kept_alive: Any,
    ) -> None: ...
    def bind(self, place: int, array: np.ndarray) -> None: ...
    def unbind(self) -> None: ...
    def run(
        self,
        table: np.ndarray,
        first_stage: int,
        end_stage: int,
        threads: int,
        last: bool,
        seconds: np.ndarray | None,
    ) -> None:
        """Runs these stages once for each row of the table of steps; `last` marks them done.

        Several threads that take too long return early, with some rows not done. One thread can
        add each call's time to `seconds`.
        """
    def predict(self, X: np.ndarray, out: np.ndarray, threads: int) -> bool:
        """Runs one inference step on all of X, and says whether X and `out` were finite."""
    def run_epochs(
        self,
        table: np.ndarray,
        vectors: list[np.ndarray],
        copies: np.ndarray,
        looks: list[tuple[Plan, np.ndarray, np.ndarray]],
    ) -> bool:
        """Runs the table on one thread, as `len(copies)` epochs of equally many steps.

        After each, it puts the `vectors` in that epoch's `copies`, and each look (plan, X, out)
        predicts X into the next `len(X)` rows of `out`. Says whether all predictions were finite.
        """

class Function:
    """A step whose matrices are given in each call. Flags mark those read and written."""

    def __init__(
        self,
        stages: list[Any],
        calls: list[Any],
        shared_bytes: int,
        own_bytes: int,
        samples: int,
        reads: bytes,
        writes: bytes,
    ) -> None: ...
    def run(self, arrays: list[np.ndarray], step_values: tuple[float, ...], threads: int) -> float:
        """Takes vectors and matrices of any layout, and returns the step's loss."""
