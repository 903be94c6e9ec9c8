"""The drawing of a computation graph."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnn as nn

pytest.importorskip("matplotlib").use("agg")
plt = pytest.importorskip("matplotlib.pyplot")
FancyBboxPatch = pytest.importorskip("matplotlib.patches").FancyBboxPatch
lay_out = pytest.importorskip("fastnn.plot._layout").lay_out

X = np.array([[1.0, 4.0], [2.0, 0.0], [6.0, 5.0]])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


class Centre(nn.Module):
    def forward(self, x):
        mu = x["$a_{$"].mean(axis=0)
        return np.log(x["$a_{$"] - mu)


def texts(ax):
    return [text.get_text() for text in ax.texts]


def frames(ax):
    return [p for p in ax.patches if isinstance(p, FancyBboxPatch) and p.get_edgecolor()[3]]


@pytest.mark.parametrize("own_axes", [False, True])
def test_cards_hold_their_text(own_axes):
    trace = nn.Sequential([Centre()]).trace({"$a_{$": X / 4}, X, loss="mse")
    ax = nn.plot.graph(trace, ax=plt.subplots(figsize=(9, 9))[1] if own_axes else None)
    ax.figure.canvas.draw()
    assert {"mu", " = mean(X['$a_{$'], axis=0)", "0.750  0.750"} <= set(texts(ax))
    boxes = [frame.get_window_extent() for frame in frames(ax)]
    assert len(boxes) == len(trace.nodes)
    for text in ax.texts[:-3]:  # the last are the key
        corners = text.get_window_extent().corners()
        assert any(all(box.contains(*point) for point in corners) for box in boxes), text
    assert frames(ax)[3].get_edgecolor() != frames(ax)[4].get_edgecolor()  # the log has NaN


def test_a_large_graph_is_drawn_in_parts():
    model = nn.Sequential([nn.Dense(9) for _ in range(25)], seed=0)
    trace = model.trace(X, np.ones((3, 9)), loss="mse")
    with pytest.raises(ValueError, match=r"78 nodes.*trace.nodes.of\('0'\)"):
        nn.plot.graph(trace)
    part = nn.plot.graph(trace.nodes.of(3))
    assert [frame.get_linestyle() for frame in frames(part)] == ["--", *["-"] * 3]
    assert len(part.images) == 7  # all but b, which is all 0
    assert len(frames(nn.plot.graph(trace.nodes[:10], parameters=False))) == 4
    with pytest.raises(TypeError, match=r"model.trace\(X, y\)"):
        nn.plot.graph(model)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 14))
def test_edges_point_down_and_nothing_overlaps(seed, count):
    rng = np.random.default_rng(seed)
    inputs = {i: [j for j in range(i) if rng.random() < 0.25] for i in range(count)}
    boxes, slots = lay_out({i: tuple(rng.uniform(20, 200, 2)) for i in inputs}, inputs)

    def origin(slot):
        return slot if slot.width else origin(slot.above[0])

    for i, sources in inputs.items():
        assert [origin(slot) for slot in boxes[i].above] == [boxes[j] for j in sources]
        assert all(boxes[j].top + boxes[j].height < boxes[i].top for j in sources)
    for a, b in combinations(slots, 2):
        assert a.floor != b.floor or abs(a.x - b.x) > (a.width + b.width) / 2
