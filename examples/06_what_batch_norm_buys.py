# %% [markdown]
# # Lesson 6: what batch norm buys
#
# Five experiments on the digits, with one network of four ReLU layers: the learning rate, the
# initial weights, the batch size, the statistics used for inference, and dropout.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn

SMALL = os.environ.get("FASTNN_SMALL") == "1"  # a quicker, rougher run
EPOCHS, SEEDS = 10, range(1 if SMALL else 5)

digits = nn.datasets.load_digits()
# Every batch size below divides 1,280. The fourth experiment shows why that matters.
X, y = digits.X_train[:1280], digits.y_train[:1280]
NORMS = {"none": None, "batch norm": nn.BatchNorm, "layer norm": nn.LayerNorm}


def network(norm, seed, init="he", dropout=0.0):
    layers = []
    for _ in range(4):
        layers.append(nn.Dense(64, bias=norm is None, init=init))
        layers += [norm()] if norm else []
        layers += [nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential([*layers, nn.Dense(10)], seed=seed)


def train(model, rate=0.1, batch_size=32, epochs=EPOCHS, data=(X, y), shuffle=True):
    settings = dict(epochs=epochs, batch_size=batch_size, shuffle=shuffle)
    model.fit(*data, loss="cross_entropy", optimizer=nn.SGD(rate), **settings)
    return model


def accuracy(model):
    return model.evaluate(digits.X_test, digits.y_test)["accuracy"]


def sweep(title, values, run):
    """The median accuracy of `run(norm, seed, value)` over seeds, for each norm and value."""

    def score(norm, seed, value):
        try:
            return accuracy(run(norm, seed, value))
        except nn.DivergenceError:
            return 0.1  # no better than guessing

    print(f"\n{title:14}" + "".join(f"{value:7g}" for value in values))
    results = {}
    for name, norm in NORMS.items():
        results[name] = {v: np.median([score(norm, seed, v) for seed in SEEDS]) for v in values}
        print(f"{name:14}" + "".join(f"{result:7.1%}" for result in results[name].values()))
    return results


# %% [markdown]
# ## 1. The learning rate, and 2. the initial scale
#
# Multiply W by a, and batch norm's output does not change, while dW shrinks by a. So weights that
# a large step has blown up take smaller steps afterwards, and no scale is too small to pass a
# signal on.

# %%
by_rate = sweep(
    "learning rate",
    [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10],
    lambda norm, seed, rate: train(network(norm, seed), rate),
)
by_scale = sweep(
    "initial scale",
    [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3],
    lambda norm, seed, scale: train(network(norm, seed, init=nn.Normal(scale))),
)

# %% [markdown]
# ## 3. The batch size
#
# A small batch gives noisy statistics. With two rows, each normalized value is ±1 whatever the
# inputs were. Layer norm takes its statistics along one row, so it has no such trouble. The rate
# grows with the batch here, so that every run travels about as far.

# %%
by_batch = sweep(
    "batch size",
    [2, 4, 8, 16, 32, 64],
    lambda norm, seed, size: train(network(norm, seed), 0.1 * size / 32, size),
)

# %% [markdown]
# ## 4. Running against population statistics
#
# Inference needs a fixed mean and variance. Running averages are free, but they lag behind the
# weights, and they remember the last few batches most. `recompute_batch_norm` measures the
# statistics of the final weights instead, with dropout off. It changes no weight.


# %%
def with_short_last_batch(seed):
    """1,347 rows are 42 batches of 32 and one of 3, unless fit shuffles and so evens them out."""
    model, rng = network(nn.BatchNorm, seed), np.random.default_rng(seed)
    for _ in range(EPOCHS):
        rows = rng.permutation(len(digits.X_train))
        train(model, epochs=1, data=(digits.X_train[rows], digits.y_train[rows]), shuffle=False)
    return model


situations = {
    "as above": lambda seed: train(network(nn.BatchNorm, seed)),
    "10 steps in all": lambda seed: train(network(nn.BatchNorm, seed), 0.5, 1280),
    "dropout 0.3": lambda seed: train(network(nn.BatchNorm, seed, dropout=0.3)),
    "last batch of 3": with_short_last_batch,
    "evened out": lambda seed: train(network(nn.BatchNorm, seed), data=digits[:2]),
}
by_statistics = {}
print(f"\n{'statistics':16} running  population")
for name, run in situations.items():
    scores = []
    for seed in SEEDS:
        model = run(seed)
        running = accuracy(model)
        model.recompute_batch_norm(X, batch_size=256)
        scores.append([running, accuracy(model)])
    running, population = by_statistics[name] = np.median(scores, axis=0)
    print(f"{name:16} {running:7.1%} {population:11.1%}")

# %% [markdown]
# ## 5. Does it replace dropout?
#
# A row's output depends on the other rows that chance put in its batch. That is noise, like
# dropout's. To see whether it does dropout's job, we need something to overfit: so we train for
# longer, once as before and once with a fifth of the training labels drawn at random.

# %%
rng = np.random.default_rng(0)
noisy = np.where(rng.random(len(y)) < 0.2, rng.integers(10, size=len(y)), y)
cures = {
    "neither": (None, 0.0),
    "batch norm": (nn.BatchNorm, 0.0),
    "dropout": (None, 0.3),
    "both": (nn.BatchNorm, 0.3),
}
by_cure = {}
print(f"\n{'labels':16}   clean       noisy")
for name, (norm, p) in cures.items():
    scores = [
        accuracy(train(network(norm, seed, dropout=p), epochs=10 * EPOCHS, data=(X, labels)))
        for labels in (y, noisy)
        for seed in SEEDS
    ]
    on_clean, on_noisy = by_cure[name] = np.median(np.reshape(scores, (2, -1)), axis=1)
    print(f"{name:16} {on_clean:7.1%} {on_noisy:11.1%}")

# %%
fig, axes = plt.subplot_mosaic("aabbcc;dddeee", figsize=(11, 6), sharey=True, layout="constrained")
sweeps = {"learning rate": by_rate, "initial scale": by_scale, "batch size": by_batch}
for key, (title, results) in zip("abc", sweeps.items(), strict=True):
    for name, scores in results.items():
        axes[key].semilogx(list(scores), list(scores.values()), "o-", label=name)
    axes[key].set_xlabel(title)
axes["c"].set_xticks(list(scores), list(scores))
axes["c"].minorticks_off()
axes["c"].legend()

for ax, results, names in [
    (axes["d"], by_statistics, ["running statistics", "population statistics"]),
    (axes["e"], by_cure, ["clean labels", "noisy labels"]),
]:
    places = np.arange(len(results))
    left, right = np.transpose(list(results.values()))
    ax.bar(places - 0.2, left, 0.4, color="silver", label=names[0])
    ax.bar(places + 0.2, right, 0.4, color="C4", label=names[1])
    ax.set_xticks(places, list(results), fontsize=9)
    ax.legend(loc="lower left", framealpha=1)
fig.supylabel("test accuracy")
fig.savefig("06_what_batch_norm_buys.png", dpi=80)

# %% [markdown]
# ## What a recorded run showed
#
# ![Test accuracy in each of the five experiments](../docs/figures/06_what_batch_norm_buys.png)
#
# Unless a table says otherwise: 1,280 training rows, He initialization, SGD at 0.1, batches of 32,
# ten epochs.
#
# Each figure is the median test accuracy of five seeds on 450 images, so a gap of less than a point
# is four images and means little. 10% is guessing, and a run that diverged counts as that.
#
# ### It tolerates high rates and any initial scale
#
# | Learning rate | 0.003 | 0.01 | 0.03 | 0.1 | 0.3 | 1 | 3 | 10 |
# |---|---|---|---|---|---|---|---|---|
# | None | 62.4% | 88.0% | 94.2% | 95.8% | 94.4% | 10.0% | 10.0% | 10.0% |
# | Batch norm | 72.9% | 91.1% | 96.0% | 97.3% | 97.8% | 97.1% | 96.2% | 10.0% |
# | Layer norm | 77.6% | 91.3% | 95.6% | 97.3% | 96.9% | 77.8% | 10.0% | 10.0% |
#
# | Initial scale | 0.001 | 0.003 | 0.01 | 0.03 | 0.1 | 0.3 | 1 | 3 |
# |---|---|---|---|---|---|---|---|---|
# | None | 10.0% | 10.0% | 10.0% | 10.0% | 94.2% | 95.6% | 10.0% | 10.0% |
# | Batch norm | 96.7% | 97.8% | 97.3% | 98.2% | 97.8% | 96.2% | 90.4% | 86.9% |
# | Layer norm | 10.0% | 10.0% | 10.2% | 94.9% | 97.3% | 96.0% | 91.1% | 87.3% |
#
# Batch norm still trains at ten times the highest rate that the plain network survives. It also
# trains from every initial scale tried, a range of 3,000 to 1, where the plain network needs 0.1 or
# 0.3. Layer norm lies between the two.
#
# ### It needs a batch
#
# | Batch size | 2 | 4 | 8 | 16 | 32 | 64 |
# |---|---|---|---|---|---|---|
# | None | 96.7% | 95.1% | 95.6% | 96.0% | 95.8% | 96.9% |
# | Batch norm | 36.9% | 93.6% | 97.3% | 97.6% | 97.3% | 96.9% |
# | Layer norm | 97.1% | 96.7% | 96.9% | 96.7% | 97.3% | 97.6% |
#
# The rate is 0.1 × size / 32. Batch norm fails with two rows, is a little behind with four, and is
# fine from eight. Layer norm does not mind.
#
# ### Running against population statistics
#
# | Training | Running statistics | Population statistics |
# |---|---|---|
# | Ordinary | 97.3% | 97.3% |
# | 10 steps in all | 89.1% | 93.1% |
# | Dropout 0.3 | 95.8% | 96.0% |
# | Last batch of 3 | 88.0% | 94.0% |
# | Evened out | 97.1% | 97.3% |
#
# After ordinary training the two agree, even with dropout. `recompute_batch_norm` helps when the
# running averages have not caught up with the weights.
#
# The last two rows train on all 1,347 rows. Cut into batches of 32, each epoch ends on a batch of
# three. That batch's statistics are poor, and they enter both the last step and the running
# averages. Population statistics repair only the second, and the damage varies widely from run to
# run. When `fit` shuffles, it avoids the trap by evening the batches out to 31 or 32 rows.
#
# ### It does not replace dropout
#
# | Regularizer | Clean labels | Noisy labels |
# |---|---|---|
# | Neither | 97.3% | 82.9% |
# | Batch norm | 98.0% | 82.0% |
# | Dropout | 97.6% | 94.0% |
# | Both | 97.8% | 96.2% |
#
# These runs last 100 epochs, with dropout at 0.3. On clean labels, either one is enough, and little
# is at stake. When a fifth of the training labels are random, batch norm gives no protection, and
# dropout recovers most of the loss.

# %% [markdown]
# ## Try next
#
# - Repeat the first sweep with `nn.Adam`.
# - Draw `nn.plot.gradient_sizes(model.trace(X, y, loss="cross_entropy"))` for an initial scale of
#   0.01, with and without batch norm.
