# %% [markdown]
# # Lesson 11: embeddings and a character model
#
# A network takes numbers, and a letter is none. Numbering the alphabet would claim that b lies
# between a and c. Instead each letter gets a vector of its own, an *embedding*, and training
# decides where it lies. We learn to predict the next letter of a name, and then invent names.
#
# Set `NAMES` to a file with a name on each line. Without one, the lesson makes up a language.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np

import fastnn as nn
from fastnn.functional import softmax

NAMES = os.environ.get("FASTNN_NAMES")  # or write the path here
CONTEXT, WIDTH, STEPS = 8, 2, 10_000

# %% [markdown]
# ## The names
#
# A made-up name has two or three syllables: a consonant, a vowel, and half of the time l, n or r.
# One more rule is the interesting one. As in Finnish or Turkish, the vowels of a name are in
# *harmony*: all come from e, i and y, or all from a, o and u. No model will be told any of this.

# %%
rng = np.random.default_rng(0)
FRONT, BACK = "eiy", "aou"


def made_up_name():
    vowels = rng.choice([FRONT, BACK])
    syllable = [list("kmpstv"), list(vowels), ["", "", "", "l", "n", "r"]]
    return "".join(rng.choice(part) for _ in range(rng.choice([2, 3])) for part in syllable)


if NAMES:
    names = [line.strip() for line in nn.datasets.load_text(NAMES).splitlines() if line.strip()]
else:
    names = [made_up_name() for _ in range(10_000)]
if len(names) < 200:
    raise ValueError(f"This lesson needs 200 names, one on each line. {NAMES} has {len(names)}.")

letters = ["\n", *sorted(set("".join(names)))]  # token 0 comes before a name, and ends it
token_of = {letter: token for token, letter in enumerate(letters)}
print(f"{len(names):,} names of {len(letters) - 1} letters:", *names[:8])

# %% [markdown]
# Every letter is one example, whose input is the eight tokens before it. We split by name, so that
# no name has its beginning in training and its end in validation.


# %%
def examples(names):
    padded = ([0] * CONTEXT + [token_of[letter] for letter in name] + [0] for name in names)
    rows = np.array([t[i : i + CONTEXT + 1] for t in padded for i in range(len(t) - CONTEXT)])
    return rows[:, :-1], rows[:, -1]


rng.shuffle(names)
held_out = len(names) // 10
(X_val, y_val), (X, y) = examples(names[:held_out]), examples(names[held_out:])
for before, after in zip(X[:5], y[:5], strict=True):
    print(before, "→", after)

# %% [markdown]
# ## Counting pairs
#
# The loss is the mean of −log p, where p is the probability given to the letter that came. Guessing
# among V tokens scores log V. A *bigram* model does better by counting how often each letter
# follows each other. Counts start a little above 0, as one p of 0 would make the loss infinite.

# %%
V = len(letters)
counts = np.full((V, V), 0.1)
np.add.at(counts, (X[:, -1], y), 1)
bigram = counts / counts.sum(axis=1, keepdims=True)
losses = {"guessing": np.log(V), "counted pairs": -np.log(bigram[X_val[:, -1], y_val]).mean()}
print(*(f"{name}: {loss:.3f}" for name, loss in losses.items()), sep="\n")

# %% [markdown]
# ## An embedding is a table
#
# `Embedding(count, width)` has a matrix W, and returns its row for each token. That equals a dense
# layer on one-hot inputs, without the multiplying by zeros. With V columns read as logits, it is
# the bigram's table again, found by gradient descent instead of by counting.


# %%
def train(layers, columns):
    model = nn.Sequential(layers, seed=0)
    epochs = -(-STEPS * 64 // len(X))
    model.fit(
        X[:, columns],
        y,
        loss="cross_entropy",
        optimizer=nn.Adam(nn.CosineDecay(0.01, epochs * len(X) // 64)),
        epochs=epochs,
        batch_size=64,
        validation_data=(X_val[:, columns], y_val),
        callbacks=[nn.EarlyStopping(patience=epochs)],  # keeps the best epoch, for a short list
    )
    return model, model.evaluate(X_val[:, columns], y_val)["loss"]


table, losses["learned pairs"] = train([nn.Embedding(V, V), nn.Flatten()], columns=[-1])
print(f"learned pairs: {losses['learned pairs']:.3f}")

last = X_val[:, -1]
is_product = np.allclose(table.predict(last[:, None]), np.eye(V)[last] @ table.layers[0].W)
print(f"looking up is the same as one-hot @ W: {is_product}")

# %% [markdown]
# ## Looking further back
#
# A table for eight letters would have V⁸ rows, nearly all never seen. So we give each letter just
# two numbers, lay the eight pairs side by side, and let a hidden layer read them. Letters that act
# alike can now lie close together, and what is learned about one then holds for its neighbours.

# %%
layers = [nn.Embedding(V, WIDTH), nn.Flatten(), nn.Dense(128), nn.Tanh(), nn.Dense(V)]
network, losses["network"] = train(layers, columns=slice(None))
embedding = network.layers[0].W
print(f"network: {losses['network']:.3f}")

if not NAMES:  # We know every choice that made a name, and so the least possible loss.
    syllable = np.log(6) + np.log(3) + (np.log(2) + np.log(6)) / 2
    losses["least possible"] = (2 * np.log(2) + 2.5 * syllable) / (2.5 * 2.5 + 1)
    print(f"least possible: {losses['least possible']:.3f}")

# %% [markdown]
# ## Inventing names
#
# Draw a letter by the model's probabilities, append it, and ask again, until token 0 comes.


# %%
def invent(probabilities, count=1000, longest=30):
    tokens = np.zeros((count, CONTEXT), int)
    for _ in range(longest):
        passed = probabilities(tokens[:, -CONTEXT:]).cumsum(axis=1)[:, :-1] < rng.random((count, 1))
        tokens = np.column_stack([tokens, passed.sum(axis=1)])
    return ["".join(letters[token] for token in row[CONTEXT:]).split("\n")[0] for row in tokens]


invented = {
    "counted pairs": invent(lambda before: bigram[before[:, -1]]),
    "network": invent(lambda before: softmax(network.predict(before))),
}
harmony = {}
for title, new in invented.items():
    print(f"{title}:", *new[:10])
    if not NAMES:
        mixed = [bool(set(name) & set(FRONT) and set(name) & set(BACK)) for name in new]
        harmony[title] = 1 - np.mean(mixed)
        print(f"  {harmony[title]:.0%} are in harmony")

# %% [markdown]
# ## Where the letters went
#
# They began at random places. The colours are ours, added afterwards.

# %%
fig, (bars, places) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
bars.bar_label(bars.barh(list(losses), list(losses.values())), fmt="%.2f", padding=3)
bars.set(title="Validation loss", xlim=(0, 1.15 * max(losses.values())))
bars.invert_yaxis()
places.scatter(*embedding[:, :2].T, s=0)
for letter, place in zip(["end", *letters[1:]], embedding[:, :2], strict=True):
    colour = "C3" if letter in FRONT else "C1" if letter in BACK else "C0"
    places.text(*place, letter, color=colour, fontsize=13, ha="center", va="center")
places.set_title("The embedding")
fig.savefig("11_embeddings.png", dpi=80)

# %% [markdown]
# ## What a recorded run showed
#
# ![The loss of each model, and the letters in the plane](../docs/figures/11_embeddings.png)
#
# | Validation loss | Guessing | Counted pairs | Learned pairs | Network | Least possible |
# |---|---|---|---|---|---|
# | Made-up names | 2.773 | 1.899 | 1.899 | 1.619 | 1.616 |
# | 32,033 real ones | 3.296 | 2.449 | 2.450 | 2.256 | unknown |
#
# The real ones are first names from the US Social Security Administration, gathered by A. Karpathy.
#
# - Gradient descent found the table that counting gives. Nothing better can be had from one letter.
# - The network came within 0.003 of the least possible loss. All of its 1,000 names were in
#   harmony, against 58% of the bigram's, which forgets a vowel as soon as a consonant follows.
# - The letters fell into the grammar's four classes, each nearly on one spot: the two kinds of
#   vowel, the consonants that open a syllable, and those that close one. An embedding groups what
#   *predicts* alike. It knows nothing of sound or shape.
# - On the real names, the vowels went to one side, with y between them and the consonants. Far from
#   all the others lay q.
# - With only 200 of the real names, the network lost to counting, by 2.56 to 2.39. It has thousands
#   of weights, and lesson 1 says what that costs on so few rows.

# %% [markdown]
# ## Try next
#
# - Set `CONTEXT` to 2, then 3. How far back must the network see to keep harmony?
# - On real names, raise `WIDTH` to 16. Two numbers are enough to draw, but too few for an alphabet.
# - Replace `Flatten`, `Dense(128)` and `Tanh` by `nn.LSTM(64)`, which reads one letter at a time.
