"""Lowers a 3×3 convolution to Winograd's minimal filtering; see _native/winograd.pxi."""

from __future__ import annotations

from .._native.splits import Split
from ..reference.window import Window
from .plan import Matrix, Planner

# As measured: with fewer, the transforms cost about as much as the products save.
FEWEST_CHANNELS, SHORTEST_SIDE = 16, 6
CHANNELS_PER_PIXEL = 2  # at most; beyond that, the time goes into moving the larger filters

FILTERS = Split("winograd_filters", columns="U")
FORWARD = Split("winograd_forward", rows="A Z")
DU_BY_SAMPLES = Split("winograd_factor_gradient", rows="dZ A", partial="dU")
DU_BY_FILTERS = Split("winograd_factor_gradient", columns="dZ dU")
FILTER_GRADIENT = Split("winograd_filter_gradient", columns="dU dW")


def suits(A: Matrix, Z: Matrix, window: Window) -> bool:
    """It rounds in its own way, so the choice depends on the layer and never on the batch."""
    return (
        (window.size_y, window.size_x, window.stride_y, window.stride_x) == (3, 3, 1, 1)
        and min(A.columns, Z.columns) >= FEWEST_CHANNELS
        and min(window.out_height, window.out_width) >= SHORTEST_SIDE
        and max(A.columns, Z.columns) <= CHANNELS_PER_PIXEL * Z.rows
        and max(window.top, window.left) <= 2  # or the gradient's padding would be negative
    )


def _factors(plan: Planner, A: Matrix, Z: Matrix) -> Matrix:
    return plan.temporary(16 * (A.columns + 1), Z.columns)


def _work(plan: Planner, A: Matrix, Z: Matrix) -> int:
    return 4 * plan.rows(Z) * A.columns * Z.columns


def lower_forward(
    plan: Planner,
    A: Matrix,
    W: Matrix,
    b: Matrix | None,
    Z: Matrix,
    window: Window,
    flipped: bool = False,
) -> None:
    U = _factors(plan, A, Z)
    plan.add(FILTERS, W, U, flipped=flipped)
    plan.add(FORWARD, A, U, b, Z, window=window, work=_work(plan, A, Z))


def lower_input_gradient(plan: Planner, dZ: Matrix, W: Matrix, dA: Matrix, window: Window) -> None:
    backwards = window._replace(
        height=window.out_height,
        width=window.out_width,
        out_height=window.height,
        out_width=window.width,
        top=2 - window.top,
        left=2 - window.left,
    )
    lower_forward(plan, dZ, W, None, dA, backwards, flipped=True)


def lower_weight_gradient(
    plan: Planner, dZ: Matrix, A: Matrix, dW: Matrix, window: Window, by_samples: bool
) -> None:
    dU, work = _factors(plan, A, dZ), _work(plan, A, dZ)
    if by_samples:
        partial = plan.partial(dU.rows, dU.columns)
        plan.add(DU_BY_SAMPLES, dZ, A, partial, window=window, work=work)
        plan.sum_partials(partial, dU, by_columns=False)
    else:
        plan.add(DU_BY_FILTERS, dZ, A, dU, window=window, work=work)
    plan.add(FILTER_GRADIENT, dU, dW)
