"""`predict` beside ONNX Runtime, on one row and on 10,000."""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from importlib.metadata import version
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench import report
from bench.networks import NETWORKS, Network
from bench.race import PASSES, THREADS, median_of, race
from bench.report import number, table
from bench.sides.with_fastnn import build, use_worker_threads
from bench.worker import Worker
from fastnn import Sequential

NAMES = ("tiny", "paper", "tabular", "wide", "conv")
ROWS = (1, 10_000)
PIECE = 200  # ONNX Runtime is often faster when its intermediates fit the cache

Predict = Callable[[np.ndarray], np.ndarray]


def _onnx_runtime(model: Sequential) -> Predict:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        model.fold_batch_norm().to_onnx(path)  # spares it a pass after each dense layer
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda X: session.run(["output"], {"input": X})[0]


def _in_pieces(predict: Predict) -> Predict:
    return lambda X: np.concatenate([predict(X[i : i + PIECE]) for i in range(0, len(X), PIECE)])


def predictor(side: str, network: Network, rows: int) -> Callable[[int], None]:
    use_worker_threads()
    model = build(network)
    predict = model.predict if side == "fastnn" else _onnx_runtime(model)
    predict = _in_pieces(predict) if side == "pieces" else predict
    X = np.random.default_rng(0).standard_normal((rows, *network.input_shape), np.float32)
    np.testing.assert_allclose(predict(X[:8]), model.predict(X[:8]), rtol=1e-5, atol=1e-5)

    def job(count: int) -> None:
        for _ in range(count):
            predict(X)

    return job


def _sides(network: Network, rows: int) -> list[str]:
    if rows <= PIECE:
        return ["fastnn", "whole"]
    # All the images at once would take ONNX Runtime gigabytes.
    return ["fastnn", "pieces"] if network.filters else ["fastnn", "whole", "pieces"]


def publish() -> None:
    results, rows = report.load("inference"), []
    for name, by_rows in results.get("seconds", {}).items():
        rows.append([name])
        for count in ROWS:
            sides = by_rows[str(count)]
            ours = sides.pop("fastnn")["2"]
            theirs = min(seconds for times in sides.values() for seconds in times.values())
            rows[-1] += [number(1e6 * ours), number(1e6 * theirs)]
    if rows:
        peer = f"ONNX Runtime {results['onnxruntime']}"
        header = ["Network", "1 row, µs", peer, f"{ROWS[1]:,} rows, µs", peer]
        report.publish("inference", table(header, rows))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.inference", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NAMES)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        print("Skipping the comparison with ONNX Runtime: it is not installed.")
        return

    seconds = report.load("inference").get("seconds", {})
    passes = defaultdict(list)
    with ExitStack() as stack:
        workers = {
            (side, threads): stack.enter_context(Worker(threads))
            for side in ("fastnn", "whole", "pieces")
            for threads in ((2,) if side == "fastnn" else THREADS)
        }
        for _, name in product(range(PASSES), arguments.networks):
            network, seconds[name] = NETWORKS[name], {}
            for rows in ROWS:
                entrants = {key: w for key, w in workers.items() if key[0] in _sides(network, rows)}
                for (side, _), worker in entrants.items():
                    worker.load("bench.inference:predictor", side, network, rows)
                passes[name, rows].append(race(entrants, seconds=0.05, rounds=arguments.rounds))
                seconds[name][rows] = median_of(passes[name, rows])
    report.save("inference", {"onnxruntime": version("onnxruntime"), "seconds": seconds})
    publish()


if __name__ == "__main__":
    main()
