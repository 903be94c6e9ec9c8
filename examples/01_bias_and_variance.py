# %% [markdown]
# # Lesson 1: bias and variance
#
# Train the same model on another sample and you get another function. *Bias* is how far the
# average of those functions lies from the truth. *Variance* is how far they scatter around their
# average. With the *noise* in the labels, they make up all of the expected squared error:
#
# error = bias² + variance + noise
#
# With real data you have one sample and no truth. Here we make the data, so we can see all three.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import Ridge

import fastnn as nn
from fastnn import analysis

SMALL = os.environ.get("FASTNN_SMALL") == "1"  # a quicker, rougher run
ROUNDS, EPOCHS = (20, 500) if SMALL else (100, 1000)

# %% [markdown]
# ## Ridge regression, where there is a formula
#
# Twenty weights from thirty rows. Least squares (λ = 0) is right on average, but any one fit is
# far off. The penalty λ Σ w² pulls every fit towards zero: all become a little wrong in the same
# way, and much more alike.

# %%
linear = nn.datasets.Linear(rows=30, noise=1.0, weights=np.linspace(-0.5, 0.5, 20))
X_train, _ = linear.sample(0)
X_test, _ = linear.sample(1, rows=500)

lambdas = [0, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000]
known = {"truth": linear.truth, "noise_variance": linear.noise**2}
exact = analysis.TradeOff(
    "λ", lambdas, [analysis.ridge_bias_variance(X_train, X_test, lam=x, **known) for x in lambdas]
)
print(exact)

# %% [markdown]
# The formula keeps the rows and draws new labels. Let us do just that, and fit each time.


# %%
def new_labels(rng):
    return X_train, linear.truth(X_train) + rng.normal(0, linear.noise, len(X_train))


simulated = analysis.bias_variance_curve(
    Ridge(), X_test, parameter="alpha", values=lambdas, sample=new_labels, rounds=ROUNDS, **known
)
gap = abs(simulated.means["error"] / exact.means["error"] - 1).max()
print(f"the simulated error is within {gap:.1%} of the formula's")

# %% [markdown]
# ## Networks, against width
#
# There is no formula now, but simulation works for any model. Each round draws thirty new points
# from a sine wave, and trains a new network with two hidden layers and no penalty.

# %%
sine = nn.datasets.Sine(rows=30, periods=2, noise=0.3)
network = nn.MLPRegressor(
    hidden_layer_sizes=(32, 32),
    alpha=0,
    learning_rate_init=0.01,
    max_iter=EPOCHS,
    n_iter_no_change=EPOCHS,  # never stop early
    dtype="float32",
)
study = {"X_test": sine.grid(), "truth": sine.truth, "rounds": ROUNDS, "n_jobs": 2}

by_width = analysis.bias_variance_curve(
    network, parameter="width", values=[2, 4, 8, 16, 32, 64], sample=sine.sample, **study
)
print(by_width)

# %% [markdown]
# ## Networks, against the amount of data
#
# The width is 32 again, and only the number of rows changes.

# %%
sizes = [15, 30, 60, 120, 200]
samplers = [nn.datasets.Sine(rows=rows, periods=2, noise=0.3).sample for rows in sizes]
by_rows = analysis.TradeOff(
    "rows", sizes, [analysis.bias_variance(network, sample=draw, **study) for draw in samplers]
)
print(by_rows)

# %% [markdown]
# Hence the working rule: first make the network large enough that bias is small, then bring
# variance down with more data, or with the cures of the next lesson.

# %%
fig, (curves, fits) = plt.subplots(2, 3, figsize=(12, 6.6), layout="constrained")
exact.plot(curves[0]).set(title="Ridge: exact, and simulated (rings)", ylim=(-0.2, 6))
for part in ("bias²", "variance"):
    curves[0].plot(lambdas, simulated.means[part], "o", color="0.3", fillstyle="none")
by_width.plot(curves[1]).set(title="Network on 30 rows")
by_rows.plot(curves[2]).set(title="Network of width 32")
shown = {
    "Width 4, 30 rows": by_width.results[1],
    "Width 32, 30 rows": by_rows.results[1],
    "Width 32, 200 rows": by_rows.results[-1],
}
for ax, (title, result) in zip(fits, shown.items(), strict=True):
    result.plot(ax).set(title=title, ylim=(-2, 2))
for ax in (*curves[1:], *fits[:2]):  # one legend a row is enough
    ax.get_legend().remove()
fig.savefig("01_bias_and_variance.png", dpi=75)

# %% [markdown]
# ## What a recorded run showed
#
# ![Bias, variance, error, and three networks' fits](../docs/figures/01_bias_and_variance.png)
#
# Ridge regression with 20 weights on 30 rows, and noise of variance 1, by the closed form:
#
# | λ | Bias² | Variance | Error |
# |---|---|---|---|
# | 0 | 0 | 2.684 | 3.684 |
# | 10 | 0.327 | 0.396 | 1.723 |
# | 1,000 | 1.855 | 0.034 | 2.889 |
#
# Least squares is unbiased, and has the largest error of all the values tried. A simulation of 100
# rounds came within 1.5% of the formula's error at every λ.
#
# Networks with two hidden ReLU layers on a sine wave, with noise of variance 0.09. Each line is 100
# rounds of 1,000 full-batch epochs:
#
# | Width | Rows | Bias² | Variance | Error |
# |---|---|---|---|---|
# | 2 | 30 | 0.380 | 0.079 | 0.545 |
# | 4 | 30 | 0.177 | 0.142 | 0.405 |
# | 32 | 30 | 0.005 | 0.075 | 0.167 |
# | 64 | 30 | 0.005 | 0.078 | 0.169 |
# | 32 | 15 | 0.031 | 0.252 | 0.370 |
# | 32 | 200 | 0.000 | 0.010 | 0.099 |
#
# - Width removed the bias, and did not bring the rising variance of the textbook curve. Variance
#   was highest at width 4, where the fits differ in which bends of the wave they catch. It includes
#   the luck of the first weights, which are new in each round.
# - Data removed the variance: from 15 rows to 200 it fell 25-fold, and the error came close to the
#   noise.

# %% [markdown]
# ## Try next
#
# - Give the network `random_state=0`. How much of the variance came from the first weights?
# - Sweep `"epochs"` or `"alpha"` at width 64. Does the U-shaped curve come back?
