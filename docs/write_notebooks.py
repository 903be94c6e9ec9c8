"""Writes each lesson in examples/ as a notebook in notebooks/. `make notebooks` runs this."""

from pathlib import Path

import jupytext
import nbformat

ROOT = Path(__file__).parent.parent
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}

for source in [*ROOT.glob("examples/[0-9]*"), ROOT / "examples/playground.md"]:
    notebook = jupytext.read(source)
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = str(number), {}  # random ids would change the file every time
    nbformat.write(notebook, ROOT / "notebooks" / f"{source.stem}.ipynb")
