# %% [markdown]
# # Lesson 5: Ioffe and Szegedy's MNIST experiment
#
# The first experiment of the paper that introduced batch normalization (2015): one sigmoid network,
# trained with it and without. Set `FASTNN_MNIST` to a folder with MNIST's four IDX files.
# Without it the lesson runs on scikit-learn's 8×8 digits, and says so.

# %%
import os
import time

import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn

SMALL = os.environ.get("FASTNN_SMALL") == "1"  # a quicker, rougher run
EPOCHS, STEPS_PER_EPOCH = 3 if SMALL else 50, 1000
BATCH_SIZE = 60
FOLDER = os.environ.get("FASTNN_MNIST")  # or write the path here

# %% [markdown]
# ## The data
#
# Every pixel becomes 0 or 1. MNIST's 60,000 images make exactly 1,000 batches. Other data is
# repeated or cut to that length, so that an epoch is the same number of steps.

# %%
if FOLDER:
    name, (X, y, X_test, y_test) = "MNIST", nn.datasets.load_idx(FOLDER)
else:
    print("FASTNN_MNIST names no MNIST folder, so this run uses the 8×8 digits instead.")
    name, (X, y, X_test, y_test) = "8×8 digits, not MNIST", nn.datasets.load_digits()

rows = np.arange(STEPS_PER_EPOCH * BATCH_SIZE) % len(X)
X, y = (X > 0.5)[rows].astype(np.uint8), y[rows]  # fit reads bytes as they are, batch by batch
X_test = (X_test > 0.5).astype(np.uint8)

# %% [markdown]
# ## The network
#
# Three hidden layers of 100 sigmoid units, with small normal weights. Batch norm goes between each
# linear step and its sigmoid, and its β takes the place of the bias.


# %%
def network(batch_norm):
    init, layers = nn.Normal(0.1), []
    for _ in range(3):
        layers.append(nn.Dense(100, bias=not batch_norm, init=init))
        layers += [nn.BatchNorm()] if batch_norm else []
        layers.append(nn.Sigmoid())
    return nn.Sequential([*layers, nn.Dense(10, init=init)], seed=0)


# %% [markdown]
# ## Training
#
# The monitor watches what enters the last layer of sigmoids, on the same 1,000 images each time.
# A callback of our own notes the test accuracy. We only draw it, and choose nothing by it.


# %%
class NoteAccuracy(nn.Callback):
    def __init__(self, notes):
        self.notes = notes

    def on_epoch_end(self, model, history):
        self.notes.append(model.evaluate(X_test, y_test)["accuracy"])


accuracies, monitors = {}, {}
for title, batch_norm in {"without batch norm": False, "with batch norm": True}.items():
    model = network(batch_norm)
    monitors[title] = nn.ActivationMonitor(X_test[:1000], layers=[model.layers[-2]], unit=0)
    accuracies[title] = []

    start = time.perf_counter()
    model.fit(
        X,
        y,
        loss="cross_entropy",
        optimizer=nn.SGD(0.1),
        epochs=EPOCHS,
        batch_size=BATCH_SIZE,
        callbacks=[monitors[title], NoteAccuracy(accuracies[title])],
    )
    print(
        f"{title:19} {accuracies[title][0]:.1%} after {STEPS_PER_EPOCH:,} steps, "
        f"{accuracies[title][-1]:.1%} after {model.steps:,}; {time.perf_counter() - start:.0f} s"
    )

steps = STEPS_PER_EPOCH * np.arange(1, EPOCHS + 1)
plain, normalized = (np.array(values) for values in accuracies.values())
if (caught_up := steps[normalized >= plain.max()]).size:
    print(f"batch norm reaches the other's best, {plain.max():.1%}, by step {caught_up[0]:,}")

# %% [markdown]
# ## Internal covariate shift
#
# That is the paper's name for the way a layer's inputs move as the layers before it learn. Below
# are the 15th, 50th and 85th percentiles of one unit's input.

# %%
for title, monitor in monitors.items():
    (percentiles,) = monitor.inputs.values()
    before, after = percentiles[[0, -1]].round(1)
    print(f"{title:19} percentiles at the start {before}, at the end {after}")

fig, (curves, *shifts) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
shifts[1].sharey(shifts[0])
for ax, title, style in zip(shifts, monitors, ["C3--", "C0-"], strict=True):
    curves.plot(steps, accuracies[title], style, label=title)
    nn.plot.activation_percentiles(monitors[title], ax=ax).set_title(f"One unit, {title}")
    ax.get_legend().remove()
curves.set(title=name, xlabel="step", ylabel="test accuracy", ylim=(0.8, 1))
curves.legend()
fig.savefig("05_batch_norm_on_mnist.png", dpi=80)

# %% [markdown]
# ## What a recorded run showed
#
# ![Test accuracy, and percentiles of one unit's input](../docs/figures/05_batch_norm_on_mnist.png)
#
# This run read MNIST (LeCun and Cortes), and took 27 s on two cores of an AMD EPYC (Zen 3, AVX2).
#
# | | Without batch norm | With batch norm |
# |---|---|---|
# | Test accuracy after 1,000 steps | 52.8% | 90.4% |
# | Test accuracy after 50,000 steps | 96.8% | 97.3% |
# | One unit's input at the start: percentiles 15, 50 and 85 | 0.8, 0.8, 0.9 | −1.1, −0.1, 1.1 |
# | The same at the end | −1.2, 0.7, 1.7 | −1.9, 0.3, 2.2 |
#
# - The large gain is at the start. By the end the gap is half a point, from one seed. Batch norm
#   reached the other network's best accuracy, 96.9%, at step 23,000.
# - Without batch norm, the watched unit of the last hidden layer at first gets almost the same
#   input for every image: the sigmoids before it have flattened the signal. That is why learning
#   starts slowly. The distribution then opens abruptly and drifts downwards.
# - With batch norm the input starts with mean 0 and variance 1, and changes smoothly. It does not
#   stand still: it grows to about twice its width as γ is learned.
# - The paper calls such movement *internal covariate shift*, and gives less of it as the reason
#   that batch norm helps. This run shows the two together. It cannot show that one causes the
#   other.

# %% [markdown]
# ## Try next
#
# - Watch another `unit`. Does it tell the same story?
# - Replace `nn.Sigmoid` by `nn.ReLU`. How much of the head start is left?
