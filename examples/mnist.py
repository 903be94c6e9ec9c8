"""Trains a dense network on MNIST, or on any other folder of IDX files, and tests it once.

python examples/mnist.py FOLDER
"""

import argparse
import math
import time

import fastnn as nn

BATCH_SIZE = 128


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="holds the four IDX files, gzipped or not")
    parser.add_argument("--epochs", type=int, default=12, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--prefix", default="", help="picks one of several data sets in the folder")
    options = parser.parse_args()
    if options.epochs < 1 or options.seed < 0:
        parser.error("--epochs must be at least 1, and --seed at least 0")

    start = time.perf_counter()
    try:
        X, y, X_test, y_test = nn.datasets.load_idx(options.folder, prefix=options.prefix)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    classes = int(max(y.max(), y_test.max())) + 1
    model = nn.models.mlp([512, 256], classes, batch_norm=True, dropout=0.2, seed=options.seed)
    # The rate falls to almost nothing, so the last epoch is the one to keep and no rows need be
    # held out to choose one.
    rate = nn.OneCycle(3e-3, options.epochs * math.ceil(len(X) / BATCH_SIZE))
    model.fit(
        X,
        y,
        loss=nn.CrossEntropy(label_smoothing=0.1),
        optimizer=nn.Adam(rate, weight_decay=0.05),
        epochs=options.epochs,
        batch_size=BATCH_SIZE,
        verbose=1,
    )

    accuracy = model.evaluate(X_test, y_test)["accuracy"]
    print(f"test accuracy {accuracy:.2%} on {len(y_test):,} images")
    print(f"{time.perf_counter() - start:.1f} s, loading included")


if __name__ == "__main__":
    main()
