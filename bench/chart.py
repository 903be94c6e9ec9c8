"""The chart of training speed."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.report import number

COLUMNS = 4


def draw_speed_chart(times: dict[str, dict[str, float]], path: Path) -> None:
    """One panel per network, from microseconds per step by network and library."""
    titles = list(dict.fromkeys(title for us in times.values() for title in us))
    lines = -(-len(times) // COLUMNS)
    figure = Figure(figsize=(10, 0.5 + 2 * lines), layout="constrained")
    panels = figure.subplots(lines, COLUMNS, sharey=True, squeeze=False).ravel()
    for panel, (name, us) in zip(panels, times.items(), strict=False):
        shown = [title for title in titles if title in us]
        rates = [1e6 / us[title] for title in shown]
        colours = ["#d1495b" if title == "fastnn" else "#8d99ae" for title in shown]
        bars = panel.barh([titles.index(title) for title in shown], rates, color=colours)
        panel.bar_label(bars, [number(rate) for rate in rates], padding=3, fontsize=9)
        panel.set(xlim=(0, 1.4 * max(rates)), xticks=[], ylim=(len(titles) - 0.4, -0.6))
        panel.set_yticks(range(len(titles)), titles)
        panel.set_title(name, loc="left", fontweight="bold")
        panel.tick_params(length=0)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    for panel in panels[len(times) :]:
        panel.set_visible(False)
    figure.suptitle("Training steps per second on two cores (longer is faster)")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=90)
