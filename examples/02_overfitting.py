# %% [markdown]
# # Lesson 2: one overfitting network, cured four ways
#
# A network with more weights than rows learns the noise in its labels. L2, L1, dropout and early
# stopping each hold it back, in different ways.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn

SMALL = os.environ.get("FASTNN_SMALL") == "1"  # a quicker, rougher run
EPOCHS, TRAINING_SETS = 8000, 2 if SMALL else 8

# %% [markdown]
# ## The problem
#
# Two half circles, blurred until they overlap. We made the data, so we know the true probability
# of each class, and with it the best that any classifier could do.

# %%
moons = nn.datasets.Moons(rows=100, noise=0.35)
X_test, y_test = moons.sample(0, rows=10_000)
truth = moons.truth(X_test)
least_loss = -np.log(np.where(y_test == 1, truth, 1 - truth)).mean()
print(f"best possible: loss {least_loss:.2f}, accuracy {np.mean((truth > 0.5) == y_test):.1%}")

# %% [markdown]
# ## The network and the cures
#
# 1,185 parameters for 100 rows, trained by plain gradient descent.
#
# - **L2** adds λ/(2n) Σ W² to the loss. It pulls hardest on large weights.
# - **L1** adds (λ/n) Σ |W|. It pulls equally on all, so those that do little go to zero. They get
#   there exactly only with `proximal=True`; plain steps jump back and forth across it.
# - **Dropout** silences random units at every step, so none can rely on another.
# - **Early stopping** keeps the epoch that did best on held-out rows. It pays for those rows out of
#   the same 100.

# %%
stopping = nn.EarlyStopping(patience=1000)
CURES = {
    "no cure": {},
    "L2": {"regularizer": nn.L2(0.3)},
    "L1, plain": {"regularizer": nn.L1(0.2)},
    "L1, proximal": {"regularizer": nn.L1(0.2, proximal=True)},
    "dropout": {"dropout": 0.2},
    "early stopping": {"validation_split": 0.25, "callbacks": [stopping]},
}


def train(X, y, seed, dropout=0.0, **cure):
    model = nn.models.mlp([32, 32], 1, activation="tanh", dropout=dropout, seed=seed)
    settings = dict(loss="binary_cross_entropy", optimizer=nn.SGD(0.3), batch_size=None)
    model.fit(X, y, epochs=EPOCHS, **settings, **cure)
    return model


def share_of_zeros(model):
    weights = [layer.W.ravel() for layer in model.layers if isinstance(layer, nn.Dense)]
    return np.mean(np.concatenate(weights) == 0)


# %% [markdown]
# A hundred rows leave much to luck, so every cure gets the same several training sets.

# %%
training_sets = {seed: moons.sample(seed) for seed in range(10, 10 + TRAINING_SETS)}
first_models, results = {}, {}
print(f"{'':15} training accuracy   test accuracy   test loss   zero weights")
for name, cure in CURES.items():
    rows = []
    for seed, (X, y) in training_sets.items():
        model = train(X, y, seed, **cure)
        first_models.setdefault(name, model)
        seen, unseen = model.evaluate(X, y), model.evaluate(X_test, y_test)
        rows.append([seen["accuracy"], unseen["accuracy"], unseen["loss"], share_of_zeros(model)])
    fitted, accuracy, loss, zeros = results[name] = np.mean(rows, axis=0)
    spread = np.std(rows, axis=0)[1]
    print(f"{name:15} {fitted:17.1%} {accuracy:8.1%} ± {spread:.1%} {loss:11.2f} {zeros:14.0%}")

# %% [markdown]
# ## What they learned from the first training set

# %%
X, y = training_sets[10]
shown = {"true probability": moons.truth} | first_models
del shown["L1, plain"]  # it looks like the proximal one

fig, axes = plt.subplots(2, 4, figsize=(13, 6.2), layout="constrained")
for ax, (name, model) in zip(axes[:, :3].flat, shown.items(), strict=True):
    nn.plot.decision_boundary(model, X, y, resolution=150, ax=ax)
    ax.set(title=name, xlabel="", ylabel="", xticks=[], yticks=[])

for name in ("no cure", "L2", "L1, proximal"):
    nn.plot.weight_histogram(first_models[name], bins=41, label=name, ax=axes[0, 3])
axes[0, 3].set(title="weights", ylim=(0.5, 1e5))
nn.plot.training_curves(first_models["early stopping"].history, ax=axes[1, 3])
axes[1, 3].set_title("early stopping")
fig.savefig("02_overfitting.png", dpi=75)

# %% [markdown]
# ## What a recorded run showed
#
# ![Decision boundaries, weight histograms and training curves](../docs/figures/02_overfitting.png)
#
# Means over eight training sets, each tested on the same 10,000 fresh rows; ± is the standard
# deviation between training sets. The figure shows the first set.
#
# | Cure | Training accuracy | Test accuracy | Test loss | Weights that are exactly 0 |
# |---|---|---|---|---|
# | None | 98.5% | 82.5% ± 2.3 | 1.00 | 0% |
# | `L2(0.3)` | 91.3% | 87.2% ± 0.6 | 0.34 | 0% |
# | `L1(0.2)` | 91.4% | 85.3% ± 1.4 | 0.45 | 0% |
# | `L1(0.2, proximal=True)` | 91.4% | 85.3% ± 1.4 | 0.45 | 98% |
# | `Dropout(0.2)` | 90.2% | 86.5% ± 1.4 | 0.38 | 0% |
# | `EarlyStopping`, 25 rows held out | 90.5% | 85.6% ± 1.4 | 0.46 | 0% |
# | The true probabilities | | 88.6% | 0.27 | |
#
# - Every cure fits the training rows worse and the test rows better. The loss shows it more than
#   the accuracy does, because the uncured network is very sure of its mistakes.
# - L2 did best here. Do not read a general ranking into that: each strength is the better of two
#   that were tried on other training sets, and none was tuned further.
# - Both forms of L1 predict alike, but only the proximal one reaches exact zeros. It keeps about
#   one weight in fifty.
# - The validation curve thickens from about epoch 750, where it starts to zigzag from one step to
#   the next. It also lies below the training curve for a while: 25 rows are a noisy judge, and
#   these happened to be easy ones.

# %% [markdown]
# ## Try next
#
# - Raise λ to 1 for L2, or p to 0.5. Too much of a cure brings bias back.
# - Set `rows=1000`. More data is the fifth cure.
