# %% [markdown]
# # Lesson 8: batch norm in an Inception network
#
# Ioffe and Szegedy trained Inception on ImageNet with batch norm and without, and counted the steps
# to the same accuracy. We repeat that with a small Inception on Fashion-MNIST. This lesson takes
# minutes. It reads Debian's `dataset-fashion-mnist`, or the folder in `FASTNN_FASHION_MNIST`.

# %%
import os
import time

import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn

SMALL = os.environ.get("FASTNN_SMALL") == "1"  # a quick run that only checks the code
FOLDER = os.environ.get("FASTNN_FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
EPOCHS = 1 if SMALL else 8
BATCH = 64
CHECKS = 5  # validation is measured this often in each epoch

# %% [markdown]
# ## The data
#
# The last fifteenth of the training images is set aside for validation. The comparison uses only
# those, and each finished model sees the test set once.

# %%
if SMALL:
    print("This quick run uses the 8×8 digits instead of Fashion-MNIST.")
    X, y, X_test, y_test = nn.datasets.load_digits(flatten=False)
else:
    X, y, X_test, y_test = nn.datasets.load_idx(FOLDER, flatten=False)

n = len(X) * 14 // 15
mean, std = X[:n].mean(), X[:n].std()
X, X_test = (X - mean) / std, (X_test - mean) / std
X, y, X_val, y_val = X[:n], y[:n], X[n:], y[n:]

# %% [markdown]
# ## Three recipes
#
# The second only adds batch norm. The third uses what batch norm allows: five times the rate, no
# dropout, and a fifth of the L2. All start from the same weights and see the same batches.
# `l2` is λ/n, the share of each weight that the penalty adds to its gradient.

# %%
recipes = {
    "no batch norm": dict(batch_norm=False, rate=0.015, dropout=0.4, l2=1e-3),
    "batch norm": dict(batch_norm=True, rate=0.015, dropout=0.4, l2=1e-3),
    "batch norm, 5× rate": dict(batch_norm=True, rate=0.075, dropout=0.0, l2=2e-4),
}


def train(batch_norm, rate, dropout, l2):
    """Returns the model, and its validation accuracy by the number of steps taken."""
    model = nn.models.small_inception(10, batch_norm=batch_norm, dropout=dropout, seed=0)
    steps = EPOCHS * -(-n // BATCH)
    schedule = nn.CosineDecay(rate, steps, warmup=steps // 20)
    optimizer = nn.SGD(schedule, momentum=0.9, nesterov=True)
    loss = nn.CrossEntropy(label_smoothing=0.1)

    rng, curve = np.random.default_rng(0), {}
    for _ in range(EPOCHS):
        # Each `fit` continues the last, so an epoch can be taken in parts.
        for rows in np.array_split(rng.permutation(n), CHECKS):
            settings = dict(loss=loss, optimizer=optimizer, regularizer=nn.L2(l2 * len(rows)))
            model.fit(X[rows], y[rows], batch_size=BATCH, **settings)
            curve[model.steps] = model.evaluate(X_val, y_val)["accuracy"]
        print(f"  step {model.steps:5}   validation accuracy {curve[model.steps]:.2%}", flush=True)
    return model, curve


# %%
curves = {}
for name, recipe in recipes.items():
    print(name)
    started, cpu_started = time.perf_counter(), time.process_time()
    model, curves[name] = train(**recipe)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    accuracy = model.evaluate(X_test, y_test)["accuracy"]
    print(f"  test accuracy {accuracy:.2%} after {seconds:.0f} s ({cpu_seconds:.0f} s of CPU time)")

# %% [markdown]
# ## The paper's question
#
# How many steps does each need to reach the best accuracy of the network without batch norm?

# %%
target = max(curves["no batch norm"].values())
print(f"\nsteps to a validation accuracy of {target:.2%}")
for name, curve in curves.items():
    reached = next((step for step, accuracy in curve.items() if accuracy >= target), "never")
    print(f"  {name:20} {reached:>6}   (best {max(curve.values()):.2%})")

# %%
fig, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
for (name, curve), style in zip(curves.items(), ["C3--", "C0-", "C2-"], strict=True):
    ax.plot(list(curve), 100 * np.array(list(curve.values())), style, label=name)
ax.axhline(100 * target, color="grey", linestyle=":", label="best without batch norm")
ax.set(xlabel="step", ylabel="validation accuracy (%)", ylim=(None if SMALL else 84, None))
ax.legend(loc="lower right")
fig.savefig("08_inception_on_fashion_mnist.png", dpi=80)
