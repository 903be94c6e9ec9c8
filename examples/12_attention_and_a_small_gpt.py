# %% [markdown]
# # Lesson 12: attention and a small GPT
#
# The network of lesson 11 has separate weights for each place in its window, so it finds things by
# where they are. *Attention* finds them by what they are. We write it, watch it learn to look
# something up, and then train a GPT, which is little more than attention in layers.
#
# Set `TEXT` to any long text file. Without one, the lesson reads the help that comes with Python.

# %%
import os
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn
from fastnn.functional import log_softmax, softmax

SMALL = os.environ.get("FASTNN_SMALL") == "1"  # a quicker, rougher run
TEXT = os.environ.get("FASTNN_TEXT")  # or write the path here
CONTEXT, BATCH, STEPS = 32, 16, 1000 if SMALL else 3000

# %% [markdown]
# ## The text
#
# Each character is a token. The last tenth is for validation. Python's help repeats whole
# paragraphs, and a copy on each side would reward learning by heart, so we keep one of each.

# %%
if TEXT:
    text = nn.datasets.load_text(TEXT)
else:
    paragraphs = (" ".join(p.split()) for p in "\n\n".join(topics.values()).split("\n\n"))
    text = "\n".join(p for p in dict.fromkeys(paragraphs) if p[:1].isalpha() and p.endswith("."))
if len(text) < (least := 1000 * CONTEXT):
    raise ValueError(f"This lesson needs {least:,} characters. {TEXT} has {len(text):,}.")

letters, tokens = np.unique(list(text), return_inverse=True)
training, validation = np.split(tokens, [len(tokens) * 9 // 10])
print(f"{len(text):,} characters of {len(letters)} kinds")

# %% [markdown]
# ## Attention is a soft dictionary
#
# A dictionary compares a *query* with its *keys*, and returns the *value* of the one that matches.
# That has no gradient. So make all three vectors, score each key by its dot product with the query,
# and return the average of the values, weighted by the softmax of the scores.
#
# A dot product of d terms grows as √d. We divide by that, or the softmax would start out nearly
# all on one key, where its gradient is nearly zero.


# %%
def attention_weights(queries, keys, allowed=True):
    scores = queries @ keys.swapaxes(-1, -2) / np.sqrt(keys.shape[-1])
    return softmax(np.where(allowed, scores, -np.inf))


# %% [markdown]
# ## Learning to look up
#
# Each example is a new list of people, each with a digit, and one person to ask for. There is
# nothing to memorize. The only way to answer is to find the person in the list.

# %%
rng = np.random.default_rng(0)


def lists(count, length):
    people = rng.permuted(np.tile(np.arange(26), (count, 1)), axis=1)[:, :length]
    digits = rng.integers(10, size=(count, length))
    asked = np.arange(count), rng.integers(length, size=count)
    return {"people": people, "digits": digits, "asked": people[asked][:, None]}, digits[asked]


class LookUp(nn.Module):
    def __init__(self):
        self.query, self.key = nn.Embedding(26, 16), nn.Embedding(26, 16)
        self.value = nn.Embedding(10, 16)

    def forward(self, x):
        weights = attention_weights(self.query(x["asked"]), self.key(x["people"]))
        return (weights @ self.value(x["digits"]))[:, 0]


finder = nn.Sequential([LookUp(), nn.Dense(10)], seed=0)
finder.fit(*lists(5000, 6), loss="cross_entropy", optimizer=nn.Adam(0.03), epochs=10)
found = {length: finder.evaluate(*lists(1000, length))["accuracy"] for length in (6, 20)}
print(f"right in {found[6]:.1%} of lists of 6, and in {found[20]:.1%} of lists of 20")

# %% [markdown]
# No weight belongs to a place in the list, so lists of a length that it never saw work too. Queries
# and keys began as unrelated random vectors. Here is where each query now looks, among all 26 keys.

# %%
look_up = finder.layers[0]
looks = attention_weights(look_up.query.W, look_up.key.W)
print(f"on average, {looks.diagonal().mean():.0%} of the weight is on the right key")

# %% [markdown]
# ## From attention to a GPT
#
# In *self-attention*, every place of a text makes a query, a key and a value from its own vector,
# by three dense layers. Each place is to predict the next token, so it must not see it. The *causal
# mask* allows only itself and the places before:

# %%
vectors = rng.normal(size=(5, 8))
print(attention_weights(vectors, vectors, allowed=np.tri(5, dtype=bool)).round(2))

# %% [markdown]
# Thanks to the mask, one window of 32 characters is 32 examples. `nn.models.gpt` adds the rest:
#
# - **Positions.** Attention is blind to order, so each place's embedding is added to its token's.
# - **Heads.** Several small attentions run side by side, and each may look for something else.
# - **Blocks.** `x = x + attention(norm(x))` carries things between places, and then
#   `x = x + mlp(norm(x))` works on them in each place. The sums give gradients a direct way back.
# - **Logits** for the next token, at every place.

# %%
windows = np.lib.stride_tricks.sliding_window_view(training, CONTEXT + 1)
drawn = windows[rng.integers(len(windows), size=STEPS * BATCH)]
held_out = np.lib.stride_tricks.sliding_window_view(validation, CONTEXT + 1)[::CONTEXT][:1000]
X_val, y_val = held_out[:, :-1], held_out[:, 1:]  # the targets are the inputs, one place on

gpt = nn.models.gpt(len(letters), context=CONTEXT, width=64, depth=2, heads=4, seed=0)
optimizer = nn.Adam(nn.CosineDecay(5e-3, STEPS, warmup=100))
for part in np.array_split(drawn, 5):
    history = gpt.fit(
        part[:, :-1], part[:, 1:], loss="cross_entropy", optimizer=optimizer, batch_size=BATCH
    )
    seen, unseen = history["loss"][-1], gpt.evaluate(X_val, y_val)["loss"]
    print(f"step {gpt.steps:5}   training loss {seen:.3f}   validation loss {unseen:.3f}")

# %% [markdown]
# ## Does it use its context, and only that?
#
# At the first place of a window it knows one character, as lesson 11's counted pairs do. Any gain
# at later places has come through attention, the only part that connects them.
#
# A leak in the mask would also give a fine loss. So we change the second half of every window, and
# see whether the predictions in the first half move.

# %%
counts = np.full((len(letters), len(letters)), 0.1)
np.add.at(counts, (training[:-1], training[1:]), 1)
pairs_loss = -np.log(counts[X_val, y_val] / counts.sum(axis=1)[X_val]).mean()

logits = gpt.predict(X_val)
by_place = -np.take_along_axis(log_softmax(logits), y_val[..., None], axis=-1).mean(axis=(0, 2))
half = CONTEXT // 2
print(f"counted pairs {pairs_loss:.2f}; the GPT at the first place {by_place[0]:.2f}, ", end="")
print(f"and in the second half {by_place[half:].mean():.2f}")

changed = X_val.copy()
changed[:, half:] = rng.permutation(changed[:, half:])
moved = abs(gpt.predict(changed) - logits).max(axis=(0, 2))
print(f"logits moved by {moved[:half].max():.1g} before the change, {moved[half:].max():.1f} after")

# %% [markdown]
# ## Writing
#
# `generate` draws a token, appends it and asks again. It divides the logits by the *temperature*
# first: a low one favours the likeliest token, and a high one gives rare tokens their chance.

# %%
samples = {}
for temperature in (0.3, 0.8, 1.5):
    written = nn.models.generate(gpt, X_val[0], 300, temperature=temperature, seed=0)
    samples[temperature] = "".join(letters[written[-300:]])
    print(f"--- temperature {temperature}\n{samples[temperature]}")

# %%
fig, (grid, curve) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
fig.colorbar(grid.imshow(looks, vmin=0, vmax=1, cmap="Blues"), label="weight")
grid.set(title="Looking up", xlabel="person in the list", ylabel="person asked for")
curve.plot(np.arange(1, CONTEXT + 1), by_place, ".-", label="GPT")
curve.axhline(pairs_loss, color="C3", linestyle="--", label="counted pairs")
curve.set(title="Predicting text", xlabel="characters seen", ylabel="validation loss")
curve.legend()
fig.savefig("12_attention_and_a_small_gpt.png", dpi=80)

# %% [markdown]
# ## What a recorded run showed
#
# ![Attention's weights, and the loss by place](../docs/figures/12_attention_and_a_small_gpt.png)
#
# | Validation loss | Counted pairs | GPT, first place | GPT, places 17 to 32 | GPT, all places |
# |---|---|---|---|---|
# | Python 3.11's help, 198,364 characters | 2.50 | 2.54 | 1.47 | 1.52 |
# | Shakespeare, 1,115,394 characters | 2.49 | 2.57 | 1.79 | 1.86 |
#
# The plays were gathered by A. Karpathy. Each run took about 20 s on one core of an AMD EPYC (Zen
# 3, AVX2). The help changes with Python's version, and the numbers with it.
#
# - Attention learned to look up: every answer was right, on lists of 20 too. Nobody told it that a
#   person's query should match that person's key.
# - With one character to go by, the GPT was no better than counting. On the help, nearly all of its
#   gain had come by the fifth. A model this small learns spelling and short phrases, not sentences.
# - Changing later characters moved no earlier logit at all, so the loss was honestly won.
# - At temperature 0.3 it wrote real words, in circles: "the string and the string and the string".
#   At 0.8 it had more variety and some slips, such as "immplement". At 1.5 it fell apart.

# %% [markdown]
# ## Try next
#
# - In `LookUp`, return the plain mean of the values. How often is it right, and why not 10%?
# - Double `STEPS`, then `width` or `depth`. When does the validation loss stop following?
# - Write self-attention as a module, from `attention_weights` and three `Dense` layers, and train
#   it without the mask. Look at its loss, and then at what it writes.
