# %% [markdown]
# # Lesson 3: one step by hand
#
# We take one training step on a network small enough to print. Each matrix is computed here in
# NumPy, and compared with the one that the compiled kernels produced. Then we write a new layer.

# %%
import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn

np.set_printoptions(precision=3, suppress=True)

X = np.array([[1.0, 2.0], [-1.0, 0.5], [0.0, -1.5], [2.0, -1.0]])
y = np.array([0, 1, 1, 0])
m, p, eps, rate = len(X), 0.25, 1e-5, 0.1

layers = [nn.Dense(3, bias=False), nn.BatchNorm(eps=eps), nn.ReLU(), nn.Dropout(p), nn.Dense(2)]
model = nn.Sequential(layers, seed=0, dtype="float64").build((2,))
first, norm, _, _, last = model.layers
norm.gamma, norm.beta = [1.0, 0.5, 2.0], [0.5, 0.0, -0.5]  # 1 and 0 would hide their part
W1, gamma, beta, W2, b2 = (a.copy() for a in (first.W, norm.gamma, norm.beta, last.W, last.b))
print("W1", W1, "W2", W2, sep="\n")

# %% [markdown]
# `trace` runs the next step and keeps every intermediate, without changing the model.

# %%
trace = model.trace(X, y, loss="cross_entropy")
differences = []


def show(name, ours, theirs):
    """Prints our value, insists that fastnn has the same, and returns it."""
    differences.append(np.max(np.abs(ours - theirs)))
    assert differences[-1] < 1e-12, f"{name} should be\n{theirs}"
    print(f"{name}\n{ours}\n")
    return ours


# %% [markdown]
# ## Forward
#
# Rows are samples, and W has a row for each unit. Batch norm works down the columns.

# %%
nodes = nn.reference.batchnorm_backward_steps(trace[1].d_output, trace[1].input, gamma, eps)

Z = show("Z = X W1ᵀ", X @ W1.T, trace[0].output)
mean = show("μ", Z.mean(axis=0), trace[1].mean)
Z_centred = show("Ž = Z - μ", Z - mean, nodes["Z_centred"])
var = show("σ² = mean(Ž²)", (Z_centred**2).mean(axis=0), trace[1].var)
r = show("r = 1 / √(σ² + ε)", 1 / np.sqrt(var + eps), nodes["r"])
Z_norm = show("Z_norm = Ž r", Z_centred * r, trace[1].Z_norm)
Z_tilde = show("Z̃ = γ Z_norm + β", gamma * Z_norm + beta, trace[1].output)
A = show("A = ReLU(Z̃)", np.maximum(Z_tilde, 0), trace[2].output)

# %% [markdown]
# The dropout mask is random, so it is the one thing that we take from the trace. Each row has its
# own. What survives grows by 1 / (1 - p), so that its mean stays as it was.

# %%
M = trace[3].mask
print(f"M\n{M.astype(int)}\n")
A_d = show("A_d = A ∘ M / (1 - p)", A * M / (1 - p), trace[3].output)
logits = show("logits = A_d W2ᵀ + b2", A_d @ W2.T + b2, trace.output)
softmax = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
loss = show("loss", -np.log(softmax[np.arange(m), y]).mean(), trace.loss)

# %% [markdown]
# ## Backward
#
# The factor 1/m enters once, in the first line. dW2 uses what the layer really saw, A_d, and the
# gradient goes back through the same mask with the same scale.

# %%
dlogits = show("dlogits = (softmax - one hot) / m", (softmax - np.eye(2)[y]) / m, trace[4].d_output)
dW2 = show("dW2 = dlogitsᵀ A_d", dlogits.T @ A_d, trace[4].dW)
db2 = show("db2 = Σ dlogits", dlogits.sum(axis=0), trace[4].db)
dA_d = show("dA_d = dlogits W2", dlogits @ W2, trace[4].d_input)
dA = show("dA = dA_d ∘ M / (1 - p)", dA_d * M / (1 - p), trace[3].d_input)
dZ_tilde = show("dZ̃ = dA ∘ (Z̃ > 0)", dA * (Z_tilde > 0), trace[2].d_input)

# %% [markdown]
# ## Batch norm, node by node
#
# Two rules are enough. A value that was used twice adds up its two gradients: Ž went into Z_norm
# and into σ². And a value that was shared by all rows sums over the rows: γ, β, r and μ.

# %%
dgamma = show("dγ = Σ dZ̃ ∘ Z_norm", (dZ_tilde * Z_norm).sum(axis=0), trace[1].dgamma)
dbeta = show("dβ = Σ dZ̃", dZ_tilde.sum(axis=0), trace[1].dbeta)
dZ_norm = show("dZ_norm = γ dZ̃", gamma * dZ_tilde, nodes["dZ_norm"])
dZ_centred_1 = show("dŽ₁ = r dZ_norm", r * dZ_norm, nodes["dZ_centred_1"])
dr = show("dr = Σ dZ_norm ∘ Ž", (dZ_norm * Z_centred).sum(axis=0), nodes["dr"])
ds = show("ds = -r² dr", -(r**2) * dr, nodes["ds"])
dvar = show("dσ² = r ds / 2", r * ds / 2, nodes["dvar"])
dZ_centred_2 = show("dŽ₂ = (2/m) Ž dσ²", 2 / m * Z_centred * dvar, nodes["dZ_centred_2"])
dZ_centred = show("dŽ = dŽ₁ + dŽ₂", dZ_centred_1 + dZ_centred_2, nodes["dZ_centred"])
dmean = show("dμ = -Σ dŽ", -dZ_centred.sum(axis=0), nodes["dmean"])
dZ = show("dZ = dŽ + dμ/m", dZ_centred + dmean / m, trace[1].d_input)

# %% [markdown]
# The kernel does all that in one line. Each column of dZ sums to zero, and that sum would be the
# gradient of a bias: this is why the first layer has none.

# %%
show("dZ, collapsed", gamma * r / m * (m * dZ_tilde - dbeta - Z_norm * dgamma), dZ)
show("Σ dZ", dZ.sum(axis=0), 0)
dW1 = show("dW1 = dZᵀ X", dZ.T @ X, trace[0].dW)

# %% [markdown]
# ## The step
#
# Now for real. These four lines are all that `fit` does with each batch.

# %%
out = model.forward(X, training=True)
loss, dout = nn.CrossEntropy()(out, y)
model.backward(dout)
model.step(nn.SGD(rate))

show("new W1", W1 - rate * dW1, first.W)
show("new W2", W2 - rate * dW2, last.W)
show("new γ", gamma - rate * dgamma, norm.gamma)
show("running mean, from 0", 0.9 * 0 + 0.1 * mean, norm.running_mean)
show("running variance, from 1", 0.9 * 1 + 0.1 * var * m / (m - 1), norm.running_var)
print(f"{len(differences)} comparisons; the largest difference is {max(differences):.0e}")

# %% [markdown]
# ## Your own layer
#
# A ReLU whose slope below zero is learned, one for each unit. A second version has a common slip:
# it averages over the rows, though the loss has already divided by m.


# %%
class PReLU(nn.Layer):
    def build(self, input_shape):
        self.add_parameter("slope", np.full(input_shape, 0.25))

    def forward(self, x, training):
        self.x = x
        return np.where(x > 0, x, self.slope * x)

    def backward(self, dy):
        self.dslope = (dy * np.minimum(self.x, 0)).sum(axis=0)
        return np.where(self.x > 0, dy, self.slope * dy)


class SlippedPReLU(PReLU):
    def backward(self, dy):
        dx = super().backward(dy)
        self.dslope = self.dslope / len(dy)
        return dx


# %% [markdown]
# `check_gradients` nudges each number up and down, and compares the change in the loss with what
# `backward` claimed. Both versions would train, so nothing else would tell you.

# %%
reports = []
for layer in (PReLU(), SlippedPReLU()):
    own = nn.Sequential([nn.Dense(3), layer, nn.Dense(2)], seed=0)
    reports.append(nn.check_gradients(own, X, y, loss="cross_entropy"))
    print(reports[-1], end="\n\n")

# %% [markdown]
# ## Four rows, four networks
#
# Each row of the batch went through its own thinned network.

# %%
fig, axes = plt.subplots(1, m, figsize=(11, 3), layout="constrained")
for row, ax in enumerate(axes):
    nn.plot.network(trace, row=row, ax=ax).set_title(f"row {row}: M = {M[row].astype(int)}")
fig.savefig("03_one_step_by_hand.png", dpi=80)

# %% [markdown]
# ## What a recorded run showed
#
# ![The network four times, under each row's dropout mask](../docs/figures/03_one_step_by_hand.png)
#
# - All 36 comparisons agreed, in float64, to better than 10⁻¹⁵. They cover the forward pass, the
#   loss, the backward pass, the new weights and the running statistics. The kernel never stores
#   batch norm's inner nodes, so those are compared with
#   `fastnn.reference.batchnorm_backward_steps`; the `dZ` that they lead to is compared with the
#   kernel's.
# - Each row has its own dropout mask, as the figure shows. Row 0 keeps one unit, which ReLU has
#   already set to zero, so no gradient reaches batch norm from that row. Its row of `dZ` is not
#   zero all the same, because it helped to set the mean and the variance:
#
#   ```text
#   dZ̃                          dZ
#   [[ 0.     0.     0.   ]     [[-0.024  0.005  0.122]
#    [-0.07  -0.023  0.   ]      [ 0.006 -0.006 -0.114]
#    [-0.196  0.     0.618]      [-0.041  0.001  0.422]
#    [ 0.     0.    -0.044]]     [ 0.059 -0.    -0.431]]
#   ```
#
# - Each column of `dZ` sums to zero. A bias before batch norm would get no gradient.
# - `check_gradients` passed the lesson's `PReLU`, with relative errors under 10⁻⁹. A copy that
#   divides by the batch size once too often had an error of 0.75, and the report named the place:
#
#   ```text
#   Wrong gradient in layer 1, SlippedPReLU(), for its slope.
#   ```

# %% [markdown]
# ## Try next
#
# - Leave `/ (1 - p)` out of the line for `dA`, or use `A` for `A_d` in `dW2`. Both slips are common
#   in print, and the lesson stops at the first wrong matrix.
# - Pass `regularizer=nn.L2(0.5)` to `trace`, and work out how `dW` differs from `dW_loss`.
