"""Prints what pyproject.toml requires: to build and run fastnn, or for one extra or group."""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
lists = settings["project"]["optional-dependencies"] | settings["dependency-groups"]
basics = settings["build-system"]["requires"] + settings["project"]["dependencies"]
print(*(lists[sys.argv[1]] if sys.argv[1:] else basics), sep="\n")
