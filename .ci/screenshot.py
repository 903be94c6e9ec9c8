"""Draws the playground's figure. `.ci/check-browser --screenshot` runs this."""

from io import BytesIO
from pathlib import Path

from browser import notebook, wait_for
from PIL import Image

CELL = """import fastnn as nn
playground = nn.playground(l2=0.01)
playground.train(200)
playground"""

with notebook(CELL) as lab:
    lab.run_cell(0)
    wait_for(lambda: lab.text(".fnn-epochs") == "200")
    picture = Image.open(BytesIO(lab.find(".fnn-board").screenshot_as_png)).convert("RGB")

compact = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=5, dither=Image.Dither.NONE)
compact.save(Path(__file__).parents[1] / "docs/figures/playground.png", optimize=True)
