# %% [markdown]
# # Lesson 4: normalizing inputs
#
# Gradient descent is slow when the loss is a long, narrow valley. Standardizing and whitening the
# inputs make the valley round. Then we try the same trick inside a network, and see it go wrong.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

import fastnn as nn

SMALL = os.environ.get("FASTNN_SMALL") == "1"  # a quicker, rougher run
STEPS = 2_500 if SMALL else 20_000

# %% [markdown]
# ## One table, three ways
#
# Ten measurements of 442 patients, each in its own unit. *Standardizing* gives every column mean 0
# and variance 1. *Whitening* also turns the axes so that no two columns are correlated. Neither
# loses anything: a `Dense` layer can undo both.

# %%
X, y = load_diabetes(return_X_y=True, scaled=False)
y = y / y.std()

standardized = (X - X.mean(axis=0)) / X.std(axis=0)
variances, directions = np.linalg.eigh(standardized.T @ standardized / len(X))
whitened = standardized @ directions / np.sqrt(variances)
versions = {"raw": X, "standardized": standardized, "whitened": whitened}

# %% [markdown]
# ## A linear model, where theory says what will happen
#
# With a column of ones added for the bias, the curvature of `mse` is H = 2 XᵀX / n. The steepest
# direction limits the rate, and the flattest then moves slowly: the steps needed grow with the
# *condition number*, H's largest eigenvalue over its smallest.

# %%
excess_loss = {}
for name, inputs in versions.items():
    with_ones = np.column_stack([inputs, np.ones(len(y))])
    curvatures = np.linalg.eigvalsh(2 * with_ones.T @ with_ones / len(y))
    least_loss = np.mean((with_ones @ np.linalg.lstsq(with_ones, y)[0] - y) ** 2)

    model = nn.Sequential([nn.Dense(1, init="zeros")], seed=0, dtype="float64")
    optimizer = nn.SGD(1 / curvatures.max())
    history = model.fit(inputs, y, loss="mse", optimizer=optimizer, epochs=STEPS, batch_size=None)

    excess_loss[name] = np.array(history["loss"]) - least_loss  # each is taken before its step
    arrived = np.flatnonzero(excess_loss[name] < 1e-6)
    print(
        f"{name:13} condition number {curvatures.max() / curvatures.min():10,.0f}   "
        f"steps to within 1e-6: {arrived[0] if arrived.size else f'over {STEPS}'}"
    )

# %% [markdown]
# ## A network
#
# No formula gives the rate now, so each version of the data gets the best of a range of rates.

# %%
network_loss = {}
for name, inputs in versions.items():
    curves = {}
    for rate in np.logspace(-6, -0.5, 12):
        model = nn.models.mlp([32], 1, seed=0)
        try:
            history = model.fit(inputs, y, loss="mse", optimizer=nn.SGD(rate), epochs=200)
        except nn.DivergenceError:
            continue
        curves[rate] = history["loss"]
    best = min(curves, key=lambda rate: curves[rate][-1])
    network_loss[name] = curves[best]
    print(f"{name:13} best rate {best:.1e}   training loss {curves[best][-1]:.3f}")

# %% [markdown]
# ## Normalizing outside the gradient
#
# If centred inputs help the first layer, why not centre every layer's output? Here is a layer that
# does. Its naive version treats the mean as a constant in the backward pass.


# %%
class Centre(nn.Layer):
    """Subtracts the batch's mean from each column."""

    def __init__(self, naive):
        self.naive = naive

    def forward(self, x, training):
        return x - x.mean(axis=0)

    def backward(self, dy):
        # Each row moves the mean, and the mean moves every row: hence the second term.
        return dy if self.naive else dy - dy.mean(axis=0)


# %% [markdown]
# The targets have a mean of about 2, and the output has mean 0. The naive gradient says that a
# larger b would help. The step raises b, the layer subtracts it again, and the next gradient says
# the same. The true gradient knows that b has no effect.

# %%
biases = {}
for name, naive in {"mean outside the gradient": True, "mean inside the gradient": False}.items():
    model = nn.Sequential([nn.Dense(1), Centre(naive)], seed=0, dtype="float64")
    biases[name] = []
    for _ in range(200):
        loss, dout = nn.MSE()(model.forward(whitened, training=True), y)
        model.backward(dout)
        model.step(nn.SGD(0.1))
        biases[name].append(model.layers[0].b.item())
    print(f"{name:26} loss {loss:.6f}   b = {biases[name][-1]:.2f}")

# %% [markdown]
# So normalization has to be part of the model, with gradients that pass through its statistics.
# Do that for the variance too, add a learned scale and shift, and you have batch normalization.

# %%
fig, (linear, network, drift) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
for name in versions:
    linear.loglog(np.arange(1, STEPS + 1), excess_loss[name].clip(1e-12), label=name)
    network.plot(np.arange(1, 201), network_loss[name], label=name)
for (name, values), colour in zip(biases.items(), ["C3", "black"], strict=True):
    drift.plot(np.arange(1, 201), values, color=colour, label=name)
linear.set(title="Linear model", xlabel="step", ylabel="loss above the least", ylim=(1e-8, 10))
network.set(title="Network, best rate", xlabel="epoch", ylabel="training loss", ylim=(0, 1.5))
drift.set(title="A bias before centring", xlabel="step", ylabel="b")
linear.legend()
drift.legend()
fig.savefig("04_normalizing_inputs.png", dpi=80)

# %% [markdown]
# ## What a recorded run showed
#
# ![Loss by step, and a bias that grows without end](../docs/figures/04_normalizing_inputs.png)
#
# The data is scikit-learn's diabetes table (Efron, Hastie, Johnstone and Tibshirani): 442 rows and
# ten columns in their own units. The target is scaled to variance 1.
# The steps are those to within 10⁻⁶ of the least loss, and the network trained for 200 epochs.
#
# | Inputs | Condition number | Linear model: steps | 10-32-1 network: loss |
# |---|---|---|---|
# | Raw | 52,365,337 | over 20,000 | 1.00 |
# | Standardized | 470 | 1,934 | 0.29 |
# | Whitened | 1 | 1 | 0.23 |
#
# - The linear model uses the full batch, at a rate of one over the largest curvature. With whitened
#   inputs every direction has that curvature, so one step solves the problem.
# - The network gets the best of twelve SGD rates. On raw inputs, none of them did better than
#   predicting the mean. Standardizing brings nearly all of the gain, and whitening adds a little.
#   These are training losses: they show speed, and say nothing about new rows.
# - A layer that subtracts the batch mean, but leaves the mean out of its backward pass, drove the
#   bias before it to 79 in 200 steps, and it was still rising in a straight line. With the true
#   gradient the bias stayed at 0. Both runs ended on the same loss, 4.385295, so the loss gives no
#   warning.

# %% [markdown]
# ## Try next
#
# - Replace `nn.SGD` by `nn.Adam` for the network. How much of the gap remains?
# - Pass both versions of `Centre` to `nn.check_gradients`.
