# %% [markdown]
# # Lesson 10: backpropagation and automatic differentiation
#
# In lesson 3 we took batch norm's gradient by hand, in eleven lines that each could have been
# wrong. But every line followed from the forward pass by a fixed rule, and rules are work for a
# program. We write that program, test it three ways, and then look inside fastnn's own.

# %%
import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn

# %% [markdown]
# ## A value that remembers where it came from
#
# As before, `dx` is the gradient of the loss with respect to x. Say c = a · b, and that we know dc.
# A nudge to a moves c by b times as much, so da = b · dc. That is the chain rule, and it is
# *local*: the product needs to know nothing of what came before it or after.
#
# So each operation returns its result together with its *parents*, and for each parent a rule that
# turns the result's gradient into that parent's share. Running any formula then leaves a graph.


# %%
class Value:
    def __init__(self, data, *parents):
        self.data, self.parents = np.asarray(data, dtype=float), parents

    def __add__(a, b):
        b = as_value(b)
        return Value(a.data + b.data, (a, lambda d: d), (b, lambda d: d))

    def __mul__(a, b):
        b = as_value(b)
        return Value(a.data * b.data, (a, lambda d: d * b.data), (b, lambda d: d * a.data))

    def __pow__(a, power):
        return Value(a.data**power, (a, lambda d: d * power * a.data ** (power - 1)))

    def sum(a, axis=None):
        total = a.data.sum(axis, keepdims=True)
        return Value(total, (a, lambda d: np.broadcast_to(d, a.data.shape)))

    # The rest are made of those four, so they need no rules.
    def __sub__(a, b):
        return a + as_value(b) * -1

    def __truediv__(a, b):
        return a * as_value(b) ** -1

    def mean(a, axis=None):
        total = a.sum(axis)
        return total * (total.data.size / a.data.size)


def as_value(x):
    return x if isinstance(x, Value) else Value(x)


# %% [markdown]
# ## The reverse pass
#
# Start at the loss, whose own gradient is 1, and hand shares back to the parents. Three things need
# care:
#
# 1. A value that was used twice gets two shares, and **adds** them.
# 2. So it may hand nothing on until all its users have had their turn. The **order** matters.
# 3. A value that was **broadcast** to many rows was used once by each, so it sums over them.


# %%
def parents_first(value, order):
    """Adds a value to the dict `order`, after all that it was made from."""
    if value not in order:
        for parent, _ in value.parents:
            parents_first(parent, order)
        order[value] = None
    return order


def summed_to(shape, d):
    d = d.sum(axis=tuple(range(d.ndim - len(shape))))
    return d.sum(axis=tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)


def gradients(f, *arrays):
    """The gradient of the single number f(*arrays), for each array."""
    inputs = [Value(array) for array in arrays]
    loss = f(*inputs)
    d = {loss: np.ones_like(loss.data)}
    for value in reversed(parents_first(loss, {})):
        for parent, rule in value.parents:
            d[parent] = d.get(parent, 0) + summed_to(parent.data.shape, rule(d[value]))
    return [d.get(value, np.zeros_like(value.data)) for value in inputs]


# %% [markdown]
# That is all of *reverse-mode automatic differentiation*. Backpropagation is its name when the
# formula is a network. Work this one out on paper first: x y + x², at x = 3 and y = 4.

# %%
dx, dy = gradients(lambda x, y: x * y + x**2, 3, 4)
print(f"dx = {dx}, dy = {dy}")

# %% [markdown]
# ## Batch norm in five lines
#
# The function does not care whether it gets arrays, our values or fastnn's tensors. For a loss, we
# take the squared distance from some targets.


# %%
def batch_norm(Z, gamma, beta):
    mean = Z.mean(axis=0)
    centred = Z - mean
    var = (centred**2).mean(axis=0)
    Z_norm = centred / (var + 1e-5) ** 0.5
    return gamma * Z_norm + beta


def loss(Z, gamma, beta):
    return ((batch_norm(Z, gamma, beta) - targets) ** 2).sum()


rng = np.random.default_rng(0)
(Z, targets), (gamma, beta) = rng.normal(size=(2, 32, 8)), rng.normal(size=(2, 8))
ours = gradients(loss, Z, gamma, beta)
print("dγ =", ours[1].round(2))

# %% [markdown]
# ## Three judges
#
# The first is lesson 3's formula. The second is `nn.grad`, which turns a function into the function
# for its gradient. The third knows no calculus: *finite differences* nudge each number up and down
# by h, and watch the loss.


# %%
def finite_differences(f, *arrays, h=1e-5):
    arrays = [array.copy() for array in arrays]
    slopes = [np.empty_like(array) for array in arrays]
    for array, slope in zip(arrays, slopes, strict=True):
        for place, number in np.ndenumerate(array.copy()):
            array[place] = number + h
            above = f(*arrays)
            array[place] = number - h
            slope[place] = (above - f(*arrays)) / (2 * h)
            array[place] = number
    return slopes


def gap(theirs):
    """The largest difference from our gradients, relative to their size."""
    return max(abs(a - b).max() / abs(a).max() for a, b in zip(ours, theirs, strict=True))


out, mean, var = nn.reference.batchnorm_forward(Z, gamma, beta)
gaps = {
    "the formula": gap(nn.reference.batchnorm_backward(2 * (out - targets), Z, gamma, mean, var)),
    "nn.grad": gap(nn.grad(loss, argnums=(0, 1, 2))(Z, gamma, beta)),
    "finite differences": gap(finite_differences(loss, Z, gamma, beta)),
}
for name, size in gaps.items():
    print(f"{name:19} differs by {size:.0e}")

# %% [markdown]
# ## Why not always nudge?
#
# It ran the function twice for each of 272 numbers, where the reverse pass went forward once and
# back once. With a million weights, that is two million passes against two.
#
# It is also the least exact, whatever h is. A long step feels the curve, and a short one subtracts
# two nearly equal losses, which leaves their rounding errors. Automatic differentiation has no h.

# %%
steps = np.logspace(-12, -1, 12)
by_step = [gap(finite_differences(loss, Z, gamma, beta, h=h)) for h in steps]

fig, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
ax.loglog(steps, by_step, "o-", label="finite differences")
ax.axhline(gaps["the formula"], color="C1", label="the formula")
ax.set(xlabel="h", ylabel="difference from our gradient")
ax.legend()
fig.savefig("10_finite_differences.png", dpi=80)

# %% [markdown]
# ## The same five lines as a layer
#
# A `Module` is a layer with no `backward`. fastnn runs its `forward` on *tensors*, which record a
# graph as our values did. Its rules record more of the same graph, so that the whole step can be
# compiled once and run many times. `trace` shows each node's value and gradient, here for
# four rows and two columns.


# %%
class FiveLines(nn.Module):
    def build(self, input_shape):
        self.add_parameter("gamma", np.ones(input_shape))
        self.add_parameter("beta", np.zeros(input_shape))

    def forward(self, Z):
        return batch_norm(Z, self.gamma, self.beta)


trace = nn.Sequential([FiveLines()], dtype="float64").trace(Z[:4, :2], targets[:4, :2], loss="mse")
nn.plot.graph(trace).figure.savefig("10_automatic_differentiation.png", dpi=80)

# %% [markdown]
# Find the two values with two arrows leaving them. There the reverse pass adds, and there a
# derivation by hand most often loses a term.
#
# Last, we train with our layer and with the built-in one, whose gradient is the formula. Ours keeps
# no running statistics, so it is for training only.

# %%
X, y, _, _ = nn.datasets.load_digits()
curves = {}
for norm in (FiveLines(), nn.BatchNorm(eps=1e-5)):
    layers = [nn.Dense(32, bias=False), norm, nn.Tanh(), nn.Dense(10)]
    model = nn.Sequential(layers, seed=0, dtype="float64")
    history = model.fit(X, y, loss="cross_entropy", optimizer=nn.SGD(0.1), epochs=5)
    curves[type(norm).__name__] = history["loss"]
    print(f"{type(norm).__name__:10}", *(f"{value:.10f}" for value in history["loss"]))

# %% [markdown]
# ## What a recorded run showed
#
# ![The error of finite differences against their step](../docs/figures/10_finite_differences.png)
#
# ![The graph of five-line batch norm](../docs/figures/10_automatic_differentiation.png)
#
# - Four local rules and one loop gave batch norm's gradient. It agreed with the formula and with
#   `nn.grad` to about 10⁻¹⁵, which is rounding in float64.
# - Finite differences came closest at h = 10⁻⁴, and were still 100,000 times further off. They are
#   a good judge, since they share no code with the gradient, and a poor way to train.
# - The five lines and the built-in layer had the same loss in each of five epochs, to ten decimals.
#   A gradient by hand can save time and memory, but it is not needed for a right answer.

# %% [markdown]
# ## Try next
#
# - In `gradients`, replace `d.get(parent, 0)` by 0. Which of dZ, dγ and dβ go wrong, and why?
# - Give `Value` a `tanh` and a `__matmul__`, and train a network on `nn.datasets.Moons` with it.
# - Copy the five lines into `forward`, wrap the mean in `fastnn.functional.stop_gradient`, and draw
#   the graph again. Do the columns of dZ still sum to zero? This is the mistake of lesson 4.
# - `nn.grad(nn.grad(np.tanh))(0.5)` is a second derivative. Why can our `gradients` not do that?
