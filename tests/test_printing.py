"""What fastnn has to say reaches a pipe in any of Windows' encodings."""

import io
from contextlib import redirect_stdout

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

import fastnn as nn
from fastnn._printing import printable
from fastnn.exercises import check, task


def printed(encoding, show):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as pipe:
        show()
    pipe.seek(0)
    return pipe.read()


@pytest.mark.parametrize(
    "encoding, expected",
    [
        ("utf-8", "1 - β₁ᵗ, √(σ² + ε), 5 µs, 猫"),
        ("cp1252", "1 - beta1^t, sqrt (sigma² + epsilon), 5 µs, \\u732b"),
        ("cp932", "1 - β1^t, √(σ^2 + ε), 5 us, 猫"),
    ],
)
def test_only_what_the_encoding_lacks_is_spelled_out(encoding, expected):
    text = "1 - β₁ᵗ, √(σ² + ε), 5 µs, 猫"
    assert printed(encoding, lambda: print(printable(text), end="")) == expected


def test_tasks_feedback_plans_and_studies_print_as_ascii():
    def without_n(W, b, lam, n):
        return lam / 2 * np.sum(W**2), lam * W, 0 * b

    def show():
        for name in ("dense", "dropout", "batch_norm", "l2", "adam", "attention"):
            print(task(name))
        print(check("l2", without_n))
        X, y = nn.datasets.Sine().sample(0)
        nn.models.mlp([4], 1, seed=0).explain(X, y, loss="mse")
        print(nn.analysis.bias_variance(DummyRegressor(), X, y, X_train=X, y_train=y, rounds=2))

    text = printed("ascii", show)
    assert "strength is lambda/n" in text and " us on one thread" in text and "bias^2" in text
    assert "\\u" not in text and "\\x" not in text  # every symbol has a spelling
