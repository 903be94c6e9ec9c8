"""Keep results in bench/results/ and write them into docs/performance.md."""

import json
import os
import platform
import re
from collections.abc import Iterable, Sequence
from math import floor, log10
from pathlib import Path
from typing import Any

from bench.worker import ROOT

RESULTS = ROOT / "bench" / "results"
PAGE = ROOT / "docs" / "performance.md"


def load(name: str) -> dict[str, Any]:
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def save(name: str, results: dict[str, Any]) -> None:
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.5g}"))
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(rounded, indent=1) + "\n", encoding="utf-8")


def number(value: float | None) -> str:
    """At least three significant digits, without an exponent."""
    if value is None:
        return "-"
    decimals = max(0, 2 - floor(log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"


def span(values: Sequence[float]) -> str:
    return f"{number(min(values))} to {number(max(values))}"


def machine() -> str:
    processor = platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        names = re.findall(r"^model name\s*: (.*)", info.read_text(), re.MULTILINE)
        processor = names[0] if names else processor
    return f"{min(2, os.cpu_count())} cores of {processor} ({platform.system()})"


def measured_on(saved: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {release}" for name, release in saved["versions"].items())
    return f"Measured on {saved['machine']}, with fastnn's `{saved['build']}` build, {versions}."


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    alignment = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, alignment, *rows])


def publish(section: str, *paragraphs: str) -> None:
    """Print the paragraphs, and put them between the page's markers for `section`."""
    text = "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
    print(f"\n{text}\n", flush=True)
    start, end = f"<!-- begin {section} -->", f"<!-- end {section} -->"
    page, found = re.subn(
        f"{start}.*{end}",
        lambda _: f"{start}\n\n{text}\n\n{end}",
        PAGE.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    if not found:
        raise ValueError(f"{PAGE} has no markers {start} and {end}")
    PAGE.write_text(page, encoding="utf-8")
