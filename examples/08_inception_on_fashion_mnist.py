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

SMALL = os.environ.get("FASTNN_SMALL") == "1"  # a quicker, rougher run
FOLDER = os.environ.get("FASTNN_FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
EPOCHS = 4 if SMALL else 8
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

# %% [markdown]
# ## What a recorded run showed
#
# ![Validation accuracy of the three recipes](../docs/figures/08_inception_on_fashion_mnist.png)
#
# `small_inception` has 81,242 parameters, and Fashion-MNIST is Zalando's 70,000 pictures of
# clothes.
#
# Each network took 7,000 steps of 64 images (eight epochs of 56,000), by SGD with momentum, a
# cosine schedule and label smoothing. Accuracy on 4,000 validation images was measured every 175
# steps. The last model of each run saw the test set once.
#
# | Recipe | Rate | Dropout | L2, as λ/n | Steps to 92.05% | Best in validation | Test | Time |
# |---|---|---|---|---|---|---|---|
# | No batch norm | 0.015 | 0.4 | 0.001 | 5,950 | 92.05% | 90.8% | 111 s |
# | Batch norm | 0.015 | 0.4 | 0.001 | 4,550 | 92.58% | 91.7% | 118 s |
# | Batch norm, 5× rate | 0.075 | none | 0.0002 | 3,325 | 93.33% | **92.7%** | 119 s |
#
# - Batch norm alone reached the plain network's best accuracy in 1.3 times fewer steps, and the
#   third recipe in 1.8 times fewer. The order is the paper's, but its factors on ImageNet were 2.3
#   and 14.
# - Both went on to a higher accuracy. Only the third passed 92% on the test set.
# - The runs with batch norm cost about 7% more time, which takes back part of the saving.
# - All three share one schedule, and gain their last point as the rate falls. The paper also made
#   the rate decay faster for its third recipe.
#
# This is one seed. An accuracy near 92% has a standard error of 0.4 points on the validation set
# and 0.3 on the test set, and the curves are flat where they cross the line, so the step counts are
# rough. The rates were not searched: a higher one might serve the plain network better.
#
# The times are on two cores of an AMD EPYC (Zen 3, AVX2), validation included. The whole lesson
# takes six minutes there.

# %% [markdown]
# ## Try next
#
# - Give the plain network the third recipe's rate. Does it still train?
# - Halve `EPOCHS` for the third recipe alone, so that its rate falls sooner.
# - Call `model.fold_batch_norm()` on the last model, and compare the time that `predict` takes.
