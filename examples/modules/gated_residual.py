"""A gated residual network learns Friedman's function of ten inputs, five of which are decoys.

python examples/modules/gated_residual.py
"""

import numpy as np

import fastnn as nn
from fastnn.functional import sigmoid

LOSS = "mse"


class GatedBlock(nn.Module):
    """Adds a correction to x. A gate between 0 and 1 decides how much of each value gets in."""

    def __init__(self, width):
        self.norm, self.up, self.down = nn.LayerNorm(), nn.Dense(2 * width), nn.Dense(width)

    def forward(self, x):
        value, gate = np.split(self.up(self.norm(x)), 2, axis=-1)
        return x + self.down(value * sigmoid(gate))


def network(width=64, depth=3):
    return [nn.Dense(width), *(GatedBlock(width) for _ in range(depth)), nn.Dense(1)]


def main():
    problem = nn.datasets.Friedman(noise=1.0)
    X, y = problem.sample(0, rows=12_800)
    X_test, y_test = problem.sample(1, rows=5_000)

    model = nn.Sequential(network(), seed=0)
    rate = nn.OneCycle(3e-3, steps=2_000)
    model.fit(X - 0.5, y, loss=LOSS, optimizer=nn.Adam(rate), epochs=20, batch_size=128)

    plane = np.linalg.lstsq(np.c_[X, np.ones(len(X))], y, rcond=None)[0]
    print("Mean squared error on new rows")
    print(f"  least squares: {np.mean((X_test @ plane[:-1] + plane[-1] - y_test) ** 2):.3f}")
    print(f"  network: {model.evaluate(X_test - 0.5, y_test)['loss']:.3f}")
    print(f"  true function: {np.mean((problem.truth(X_test) - y_test) ** 2):.3f}")


if __name__ == "__main__":
    main()
