"""Train a GPT by nanoGPT's recipe for a CPU, in fastnn and in PyTorch, and compare the losses."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastnn as nn
from bench import report
from bench.module_cases import CASES, CONTEXT, Case
from bench.race import THREADS
from bench.report import table
from bench.sides import MODULE_SIDES, SIDES, installed, versions
from bench.sides.fastnn_modules import gpt, weights
from bench.sides.with_fastnn import instruction_set
from bench.worker import Worker

LOSS_TOLERANCE = 0.03


def prepare(text: str, case: Case) -> tuple[Case, tuple, tuple]:
    """The case with its first weights, the windows to train on in order, and those to validate."""
    characters, ids = np.unique(list(text), return_inverse=True)
    first, last = np.split(ids, [len(ids) * 9 // 10])
    if len(last) <= CONTEXT:
        raise ValueError(f"the text needs over {10 * CONTEXT} characters, but has {len(text)}")
    starts = np.random.default_rng(0).integers(
        len(first) - CONTEXT, size=case.recipe.steps * case.batch
    )
    training = sliding_window_view(first, CONTEXT + 1)[starts]
    validation = sliding_window_view(last, CONTEXT + 1)[::CONTEXT]
    case = replace(case, weights=weights(gpt(len(characters), seed=0, dtype=case.dtype)))
    return case, *((part[:, :-1].copy(), part[:, 1:].copy()) for part in (training, validation))


def publish() -> None:
    """Only the losses. One run is a poor timing, and `bench.modules` times the same step."""
    if saved := report.load("shakespeare"):
        rows = [[SIDES[side].title, f"{run['loss']:.4f}"] for side, run in saved["runs"].items()]
        losses = table(["Library", "Validation loss"], rows)
        report.publish("shakespeare", losses, report.measured_on(saved))


def main(arguments: Sequence[str] | None = None) -> None:
    folder = os.environ.get("FASTNN_DATA")
    parser = argparse.ArgumentParser(prog="python -m bench.shakespeare", description=__doc__)
    parser.add_argument(
        "path",
        nargs="?" if folder else None,
        default=folder and Path(folder, "text", "shakespeare.txt"),
        help="the text; by default, text/shakespeare.txt in the folder that FASTNN_DATA names",
    )
    parser.add_argument("--threads", type=int, choices=THREADS, default=2, help="default: 2")
    options = parser.parse_args(arguments)
    try:
        job = prepare(nn.datasets.load_text(options.path), CASES["gpt"])
    except (OSError, ValueError) as error:
        parser.error(str(error))

    runs = {}
    for side in installed(["fastnn", "torch"]):
        with Worker(options.threads) as worker:
            seconds, loss = worker.call(f"{MODULE_SIDES[side]}:follow_recipe", *job)
        runs[side] = {"seconds": seconds, "loss": loss}
        print(f"{SIDES[side].title} reaches {loss:.4f} in {seconds:.0f} s", flush=True)
    where = {"machine": report.machine(), "build": instruction_set(), "versions": versions(runs)}
    report.save("shakespeare", where | {"threads": options.threads, "runs": runs})
    publish()
    if not np.ptp([run["loss"] for run in runs.values()]) <= LOSS_TOLERANCE:
        raise SystemExit(f"The validation losses are more than {LOSS_TOLERANCE} apart.")


if __name__ == "__main__":
    main()
