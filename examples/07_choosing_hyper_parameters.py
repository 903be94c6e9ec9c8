# %% [markdown]
# # Lesson 7: optimizers, a search, a diagnosis and one test
#
# Train candidates on the training set, choose among them on the validation set, and touch the
# test set once, when every choice has been made.

# %%
import os
import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import fastnn as nn
from fastnn import analysis
from fastnn.analysis import LogRange, Range

SMALL = os.environ.get("FASTNN_SMALL") == "1"  # a quicker, rougher run
EPOCHS, TRIALS = 30, 10 if SMALL else 60

X, y = load_digits(return_X_y=True)
data = analysis.split((X / 16).astype(np.float32), y, validation=0.2, test=0.2, seed=0)
print(data)

# %% [markdown]
# ## Five optimizers
#
# - **SGD** steps along the gradient.
# - **Momentum** steps along a decaying sum of gradients, which cancels zigzags.
# - **AdaGrad** divides each weight's step by the root of the sum of its squared gradients.
# - **RMSprop** divides by a moving average instead, so that steps do not dwindle for ever.
# - **Adam** is RMSprop with momentum, corrected for starting at zero.
#
# One rate for all would only show whom that rate suits. So each gets the same range of rates, and
# is shown at its best. This is about speed, so we look at the training loss.

# %%
optimizers = {
    "SGD": nn.SGD,
    "momentum": lambda rate: nn.SGD(rate, momentum=0.9),
    "AdaGrad": nn.AdaGrad,
    "RMSprop": nn.RMSprop,
    "Adam": nn.Adam,
}
rates = np.logspace(-4, 0.5, 10)

losses = {}
for name, optimizer in optimizers.items():
    curves = losses[name] = np.full((len(rates), EPOCHS), np.nan)  # NaN stays after divergence
    for curve, rate in zip(curves, rates, strict=True):
        model = nn.models.mlp([64, 64], 10, seed=0)
        recipe = {"loss": "cross_entropy", "optimizer": optimizer(rate), "epochs": EPOCHS}
        try:
            curve[:] = model.fit(data.X_train, data.y_train, **recipe)["loss"]
        except nn.DivergenceError:
            continue
    best = np.nanargmin(curves[:, -1])
    print(
        f"{name:9} best rate {rates[best]:.2g}   loss {curves[best, -1]:.5f}   "
        f"rates that end under 0.05: {np.sum(curves[:, -1] < 0.05)}"
    )

# %% [markdown]
# ## A search
#
# Six hyper-parameters at five values each would be 15,625 fits. Random trials cover each range far
# better for the same work. Rates and penalties matter by their order of magnitude, so they are
# drawn on a log scale. We rank by validation loss: on 359 rows, many trials would tie in accuracy.

# %%
space = {
    "rate": LogRange(1e-4, 1e-1),
    "width": LogRange(16, 256, integer=True),
    "depth": [1, 2, 3],
    "batch_size": [16, 32, 64, 128],
    "alpha": LogRange(1e-5, 1),
    "dropout": Range(0, 0.5),
}
search = analysis.tune(
    nn.MLPClassifier(max_iter=EPOCHS, n_iter_no_change=EPOCHS),
    data.X_train,
    data.y_train,
    space,
    X_val=data.X_val,
    y_val=data.y_val,
    trials=TRIALS,
    scoring="neg_log_loss",
)
print(search)

# %% [markdown]
# ## A diagnosis
#
# What still holds the winner back? Say that we hope for 1% error. The search refitted its winner
# on the validation rows too, so for an honest validation error we train it without them.

# %%
with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # we set the epochs
    candidate = clone(search.best_estimator).fit(data.X_train, data.y_train)
diagnosis = analysis.diagnose(
    1 - candidate.score(data.X_train, data.y_train),
    1 - candidate.score(data.X_val, data.y_val),
    target_error=0.01,
)
print(diagnosis)

# %% [markdown]
# ## One look at the test set
#
# The winner was picked for doing well on the validation rows, partly by luck, so its score there
# tends to flatter it. The test rows had no say. If you now go back and change something because
# of this number, they will have had one.

# %%
error, rows = 1 - search.best_estimator.score(data.X_test, data.y_test), len(data.y_test)
print(f"test error {error:.1%} ± {np.sqrt(error * (1 - error) / rows):.1%} (one standard error)")

# %%
fig, axes = plt.subplots(2, 2, figsize=(10, 6.6), layout="constrained")
(by_epoch, by_rate), (by_trial, verdict) = axes
for name, curves in losses.items():
    by_epoch.semilogy(np.arange(1, EPOCHS + 1), curves[np.nanargmin(curves[:, -1])], label=name)
    by_rate.loglog(rates, curves[:, -1], ".-")
by_epoch.set(title="Each at its best rate", xlabel="epoch", ylabel="training loss")
by_epoch.legend()
by_rate.set(title=f"After {EPOCHS} epochs", xlabel="rate", ylabel="training loss", ylim=(None, 10))
search.plot(by_trial, parameter="rate").set(title="The search, on validation rows")
diagnosis.plot(verdict).set(title="The diagnosis")
fig.savefig("07_choosing_hyper_parameters.png", dpi=75)

# %% [markdown]
# ## What a recorded run showed
#
# ![Five optimizers, a search and a diagnosis](../docs/figures/07_choosing_hyper_parameters.png)
#
# The data is scikit-learn's digits (Alpaydin and Kaynak): 1,079 training, 359 validation and 359
# test rows. A 64-64-64-10 network trained for 30 epochs at each of ten rates, from one seed:
#
# | Optimizer | Best rate | Training loss | Rates that ended under 0.05 |
# |---|---|---|---|
# | SGD | 0.32 | 0.00314 | 2 |
# | Momentum | 0.1 | 0.00015 | 3 |
# | AdaGrad | 0.1 | 0.00270 | 2 |
# | RMSprop | 0.032 | 0.00026 | 4 |
# | Adam | 0.01 | 0.00030 | 4 |
#
# - The rate mattered more than the optimizer: every one fitted the training rows at its best rate,
#   and failed at ten times that. Adam and RMSprop worked over the widest range. RMSprop's loss
#   stayed near 0.1 until the last epoch, so its place in the table is luck.
# - Of 60 random trials, the best had two layers of 165, rate 0.0025, batch 64 and dropout 0.35,
#   with a validation loss of 0.081. The next two, quite different networks, both had 0.085.
# - The winner made no training errors and 1.9% on the validation rows. Against a target of 1%, the
#   diagnosis is variance.
# - Refitted on training and validation rows, it had a test error of 2.8% ± 0.9%. That is 10
#   mistakes against 7. The validation figure belongs to the best of 60, the refit is another run,
#   and both sets are small. The test figure is the one to report.
#
# The last digits of a long run depend on the CPU's kernel build, and with trials this close, so may
# the winner.

# %% [markdown]
# ## Try next
#
# - Narrow the ranges around the winner, or use `cv=5`. Decide before you look at the test set
#   again.
# - Use `method="halving"`. How much time does it save, and does it keep the same winner?
