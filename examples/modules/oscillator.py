"""A physics-informed network finds the motion of a damped spring from its equation, with no data.

python examples/modules/oscillator.py

The equation is u'' + 2 DAMPING u' + FREQUENCY² u = 0, and the spring is let go at rest from u = 1.
"""

import numpy as np

import fastnn as nn

DAMPING, FREQUENCY, DURATION = 0.5, 4.0, 3.0


def derivative(f):
    """Each row of f(t) depends on its own t alone, so the sum's gradient holds every slope."""
    return nn.grad(lambda t: f(t).sum())


class Oscillator(nn.Module):
    """The position at time t, and by how much it breaks the equation there."""

    def __init__(self, width, depth):
        self.hidden, self.last = [nn.Dense(width) for _ in range(depth)], nn.Dense(1)

    def position(self, t):
        h = 2 * t - DURATION  # centred on 0
        for layer in self.hidden:
            h = np.tanh(layer(h))
        return 1 + np.tanh(t) ** 2 * self.last(h)  # u(0) = 1 and u'(0) = 0, whatever the weights

    def forward(self, t):
        velocity = derivative(self.position)
        acceleration = derivative(velocity)
        u = self.position(t)
        residual = acceleration(t) + 2 * DAMPING * velocity(t) + FREQUENCY**2 * u
        return {"position": u, "residual": residual}


LOSS = nn.RowLoss(lambda out, _: out["residual"][:, 0] ** 2)


def network(width=32, depth=3):
    return [Oscillator(width, depth)]


def exact(t):
    turning = np.sqrt(FREQUENCY**2 - DAMPING**2)
    return np.exp(-DAMPING * t) * (np.cos(turning * t) + DAMPING / turning * np.sin(turning * t))


def main():
    model = nn.Sequential(network(), seed=0)
    times = np.linspace(0, DURATION, 128)[:, None]
    optimizer = nn.Adam(nn.OneCycle(1e-2, steps=4_000))
    model.fit(times, loss=LOSS, optimizer=optimizer, epochs=4_000, batch_size=None)

    t = np.linspace(0, DURATION, 1_001)[:, None]
    u = model.predict(t)["position"]
    print(" time  network    exact")
    for row in np.hstack([t, u, exact(t)])[::100]:
        print("{:5.1f} {:8.4f} {:8.4f}".format(*row))
    print(f"largest error: {np.abs(u - exact(t)).max():.5f}")


if __name__ == "__main__":
    main()
