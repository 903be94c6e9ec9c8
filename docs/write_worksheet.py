"""Writes notebooks/exercises.ipynb from the tasks themselves. `make notebooks` runs this."""

from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from fastnn.exercises import task

EXERCISES = {
    "dense": ("Dense", "MyDense"),
    "dropout": ("Dropout", "MyDropout"),
    "batch_norm": ("Batch normalization", "MyBatchNorm"),
    "l2": ("L2", "my_l2"),
    "adam": ("Adam", "MyAdam"),
    "attention": ("Attention", "MyAttention"),
}

OPENING = """
# Worksheet: six parts of a network

Fill in each skeleton and run its cell. The checker says which output is wrong and, if it knows the
slip, why. Get `forward` right first, and then write `backward`. At the end, your parts train a
network among the compiled ones.
"""

IMPORTS = """
import numpy as np

import fastnn as nn
from fastnn.exercises import check
"""

ON_DIGITS = """
## Train with your parts

This network reads handwritten digits. Each part of yours that passes takes the place of the
compiled one, so you can run it at any time. Expect about 98% either way.
"""

TRAIN_ON_DIGITS = """
Dense = MyDense if check("dense", MyDense) else nn.Dense
Dropout = MyDropout if check("dropout", MyDropout) else nn.Dropout
BatchNorm = MyBatchNorm if check("batch_norm", MyBatchNorm) else nn.BatchNorm
Adam = MyAdam if check("adam", MyAdam) else nn.Adam

X, y, X_test, y_test = nn.datasets.load_digits()
model = nn.Sequential([Dense(128), BatchNorm(), nn.ReLU(), Dropout(0.2), nn.Dense(10)], seed=0)
model.fit(X, y, loss="cross_entropy", optimizer=Adam(3e-3), epochs=15, verbose=False)
accuracy = np.mean(model.predict_classes(X_test) == y_test)
print(f"{model}\\nwith {Adam.__name__}: {accuracy:.1%} of the test digits are right")
"""

BY_HAND = """
Your penalty goes into steps by hand. Watch it shrink the weights. What does a larger `lam` do to
the accuracy?
"""

TRAIN_BY_HAND = """
if check("l2", my_l2):
    optimizer = nn.SGD(0.1)
    for step in range(101):
        loss, dout = nn.CrossEntropy()(model.forward(X, training=True), y)
        model.backward(dout)
        penalty = 0
        for layer in model.layers[0], model.layers[-1]:
            value, dW, db = my_l2(layer.W, layer.b, 50, len(X))
            penalty += value
            layer.dW += dW
        model.step(optimizer)
        if step % 25 == 0:
            print(f"step {step:3}: loss {loss:.3f}, penalty {penalty:.3f}")
"""

ON_SEQUENCES = """
Each of these sequences has eight numbers, of which one is marked. The network must return that
one. Dense layers alone are linear and cannot, but attention learns to look for the mark.
"""

TRAIN_ON_SEQUENCES = """
rng = np.random.default_rng(0)
numbers, marked = rng.normal(size=(1000, 8)), rng.integers(8, size=1000)
sequences, wanted = np.stack([numbers, np.eye(8)[marked]], axis=-1), numbers[range(1000), marked]

errors = {}
for middle in [[], [MyAttention()]] if check("attention", MyAttention) else [[]]:
    finder = nn.Sequential([nn.Dense(3 * 4), *middle, nn.Flatten(), nn.Dense(1)], seed=0)
    finder.fit(sequences, wanted, loss="mse", optimizer=Adam(0.01), epochs=15, verbose=False)
    errors["with attention" if middle else "without"] = round(finder.history["loss"][-1], 4)
print("mean squared error:", errors)
"""


def worksheet():
    texts = [OPENING, IMPORTS]
    for number, (name, (title, answer)) in enumerate(EXERCISES.items(), 1):
        skeleton = task(name).skeleton.split("\n\n\n")[-1]  # without its imports
        texts.append(f"## {number}. {title}\n\n{task(name).statement}")
        texts.append(f'{skeleton}\n\ncheck("{name}", {answer})')
    texts += [ON_DIGITS, TRAIN_ON_DIGITS, BY_HAND, TRAIN_BY_HAND, ON_SEQUENCES, TRAIN_ON_SEQUENCES]
    kinds = new_markdown_cell, new_code_cell  # they take turns
    cells = [kinds[i % 2](text.strip(), id=str(i)) for i, text in enumerate(texts)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return new_notebook(cells=cells, metadata={"kernelspec": kernel})


if __name__ == "__main__":
    nbformat.write(worksheet(), Path(__file__).parent.parent / "notebooks" / "exercises.ipynb")
