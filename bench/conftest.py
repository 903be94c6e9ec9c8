"""Ends `make bench` with a table of ratios."""

from collections import defaultdict

import pytest

SECONDS = defaultdict(dict)  # by group, and then by backend


@pytest.fixture(autouse=True)
def note_the_median(benchmark, backend):
    yield
    if benchmark.stats:
        SECONDS[benchmark.group][backend] = benchmark.stats["median"]


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write(f"{'median time':32}{'native, µs':>12}{'NumPy, µs':>12}{'ratio':>8}")
    for group, seconds in SECONDS.items():
        if len(seconds) == 2:
            native, numpy = 1e6 * seconds["native"], 1e6 * seconds["numpy"]
            write(f"{group:32}{native:12,.0f}{numpy:12,.0f}{numpy / native:8.1f}")
