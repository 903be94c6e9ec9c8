import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnn as nn
from fastnn.notebook import _chart, _live

X, y = nn.datasets.Sine().sample(0)


def fit(*callbacks, **options):
    options = dict(loss="mse", epochs=20, validation_split=0.2) | options
    return nn.models.mlp([4], 1, seed=0).fit(X, y, callbacks=callbacks, **options)


def curves(svg):
    lines = ElementTree.fromstring(svg).iter("polyline")
    return [np.array([p.split(",") for p in line.get("points").split()], float) for line in lines]


class Clock(nn.Callback):
    """An epoch takes a tenth of a second."""

    now = 0.0

    def on_epoch_end(self, model, history):
        self.now += 0.1


@pytest.fixture
def shell(monkeypatch):
    """A real IPython that passes for a notebook's, and lists in `shown` what it would send."""
    shell = pytest.importorskip("IPython").InteractiveShell.instance()
    shell.kernel, shell.shown = None, []
    monkeypatch.setattr(shell.display_pub, "publish", lambda data, **_: shell.shown.append(data))
    yield shell
    shell.restore_sys_module_state()
    shell.clear_instance()


def test_outside_a_notebook_nothing_changes_and_nothing_is_printed(capsys):
    assert fit(nn.LiveCurves()) == fit()
    assert capsys.readouterr() == ("", "")


def test_drawing_is_throttled_and_ends_with_every_epoch(shell, monkeypatch):
    clock = Clock()
    monkeypatch.setattr(_live, "perf_counter", lambda: clock.now)
    assert fit(clock, nn.LiveCurves(), epochs=11) == fit(epochs=11)
    drawn = [[len(points) for points in curves(data["text/html"])] for data in shell.shown]
    assert drawn == [[], [1, 1], [4, 4], [7, 7], [10, 10], [11, 11]]


def test_after_an_error_the_end_of_the_cell_completes_the_curves(shell):
    class Fails(nn.Callback):
        def on_epoch_end(self, model, history):
            if history.epochs == 5:
                raise KeyboardInterrupt

    live = nn.LiveCurves()
    with pytest.raises(KeyboardInterrupt):
        fit(live, Fails())
    assert isinstance(pickle.loads(pickle.dumps(live)), nn.LiveCurves)
    shell.events.trigger("post_execute")
    assert len(curves(shell.shown.pop()["text/html"])[0]) == 5
    shell.shown.clear()
    shell.events.trigger("post_execute")
    assert shell.shown == []


def test_each_metric_gets_a_chart_and_its_name_stays_text():
    name = '"><script>alert(1)</script> & co'
    page = ElementTree.fromstring(_live.charts(fit(metrics={name: "mae"})))
    assert [svg.find("text").text for svg in page] == ["loss", name]
    assert {element.tag for element in page.iter()} == set(
        ["div", "svg", "text", "path", "polyline", "circle"]
    )


@pytest.mark.parametrize("values", [[0.9, 0.5, 0.2], [1e4, 3.0, 0.02], [-2.0, 0.1, 0.97]])
def test_the_axis_reads_back_the_values(values):
    svg = _chart.chart("loss", values, None)
    labels = [t for t in ElementTree.fromstring(svg).iter("text") if t.get("text-anchor") == "end"]
    heights = [float(label.get("y")) - 4 for label in labels]
    scale = np.log10 if max(values) > 100 else np.array
    ticks = scale([float(label.text) for label in labels])
    read = np.interp(curves(svg)[0][:, 1], heights[::-1], ticks[::-1])
    np.testing.assert_allclose(read, scale(values), atol=np.ptp(ticks) / 1000)


def test_a_long_curve_keeps_its_spikes_and_its_end():
    values = np.ones(100_003)
    values[[777, 50_001]] = 9, -9
    epochs, kept = _chart.thinned(values)
    assert len(kept) < 700 and {778, 50_002, 100_003} <= set(epochs)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.floats(), max_size=6))
def test_any_values_stay_inside_the_chart(values):
    for points in curves(_chart.chart("loss", values, values[::-1])):
        assert (points[:, 1] >= _chart.TOP).all() and (points[:, 1] <= _chart.BOTTOM).all()
