"""Prints what pyproject.toml requires, as lines for pip."""

import argparse
import re
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
lists = {
    "build": settings["build-system"]["requires"],
    "run": settings["project"]["dependencies"],
    **settings["project"]["optional-dependencies"],
    **settings["dependency-groups"],
}


def at_floor(requirement: str) -> str:
    found = re.match(r"([\w.-]+)>=([\d.]+)", requirement)
    if not found:
        raise SystemExit(f"pyproject.toml must give {requirement} a floor, as in name>=1.2")
    return f"{found[1]}=={found[2]}"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("lists", nargs="*", default=["build", "run"], help=", ".join(lists))
parser.add_argument("--floors", action="store_true", help="pin each to the oldest that is allowed")
arguments = parser.parse_args()
for name in arguments.lists:
    for requirement in lists[name]:
        if not arguments.floors:
            print(requirement)
        elif "win32" not in requirement:  # the floors are tested on Linux
            print(at_floor(requirement))
