"""Every op's lowering against its reference. native/test_builds.py runs this on each build."""

from itertools import combinations

import pytest
from op_cases import (
    DIRECT,
    DTYPES,
    LOWERED,
    SIZES,
    assert_close,
    by_reference,
    cases,
    direct_call,
    in_a_graph,
)

from fastnn._ops import OPS

pytestmark = pytest.mark.parametrize("dtype", DTYPES)

OMISSIONS = [
    pytest.param(name, without, id=f"{name} without {' '.join(without)}")
    for name in LOWERED
    for count in range(1, len(OPS[name].outputs))
    for without in combinations(OPS[name].optional, count)
]


@pytest.mark.parametrize("name", LOWERED)
def test_in_a_graph_and_as_a_direct_call(name, dtype):
    for case in cases(name, dtype):
        exact = by_reference(case)
        assert_close(in_a_graph(case), exact, dtype, f"in a graph, {case}")
        if name in DIRECT:
            assert_close(direct_call(case)(), exact, dtype, f"called directly, {case}")


@pytest.mark.parametrize(("name", "without"), OMISSIONS)
def test_with_optional_outputs_left_out(name, without, dtype):
    wanted = [i for i, output in enumerate(OPS[name].outputs) if output not in without]
    for case in cases(name, dtype, SIZES[::-3]):
        found, exact = in_a_graph(case, without), by_reference(case)
        assert_close([found[i] for i in wanted], [exact[i] for i in wanted], dtype, str(case))
