"""Print the plan of a module's training step, with each op's share of the time, for tuning."""

import argparse

from bench.module_cases import CASES
from bench.sides.fastnn_modules import build, settings


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.explain", description=__doc__)
    parser.add_argument("name", choices=CASES)
    case = CASES[parser.parse_args().name]
    build(case).explain(*case.data(), **settings(case))


if __name__ == "__main__":
    main()
