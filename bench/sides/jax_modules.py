"""The modules in JAX, each as its loss: a function of the weights, X, y and a random key."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bench.module_cases import GPT_DEPTH, GPT_HEADS, Case, Recipe, with_attention_joined
from bench.sides.with_jax import epoch_loop, scanned_steps

EMBEDDINGS = {
    "recommender": ("0.users.W", "0.films.W"),
    "gpt": ("0.tokens.W", "0.positions.W"),
    "lstm": ("0.W",),
}


def _dense(w, name, x):
    product = x @ w[f"{name}.W"]
    return product + w[f"{name}.b"] if f"{name}.b" in w else product


def _norm(w, name, x):
    centred = x - x.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5)
    return centred * scale * w[f"{name}.gamma"] + w.get(f"{name}.beta", 0)


def gated(w, X, y, key):
    x = _dense(w, "0", X)
    for block in (1, 2, 3):
        up = _dense(w, f"{block}.up", _norm(w, f"{block}.norm", x))
        x = x + _dense(w, f"{block}.down", jax.nn.glu(up))
    return jnp.square(_dense(w, "4", x) - y).mean()


def siamese(w, pair, same, key):
    def place(image):
        hidden = jax.nn.relu(_dense(w, "0.first", image))
        return _dense(w, "0.last", jax.nn.relu(_dense(w, "0.second", hidden)))

    distance = jnp.linalg.norm(place(pair["left"]) - place(pair["right"]), axis=1)
    return jnp.square(jnp.where(same, distance, jax.nn.relu(1 - distance))).mean()


def recommender(w, ids, stars, key):
    user, film = w["0.users.W"][ids["user"]], w["0.films.W"][ids["film"]]
    match = (user[:, 1:] * film[:, 1:]).sum(1)
    return jnp.square(w["0.usual"] + user[:, 0] + film[:, 0] + match - stars).mean()


def autoencoder(w, image, y, key):
    summary = _dense(w, "0.summarize", jax.nn.relu(_dense(w, "0.read", image)))
    mean, log_variance = jnp.split(summary, 2, axis=1)
    code = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape, mean.dtype)
    logits = _dense(w, "0.paint", jax.nn.relu(_dense(w, "0.expand", code)))
    divergence = (jnp.square(mean) + jnp.exp(log_variance) - log_variance - 1).sum() / 2
    return ((jax.nn.softplus(logits) - y * logits).sum() + divergence) / len(y)


def oscillator(w, t, _, key):
    """With one input, forward mode gives both derivatives for the least work."""

    def position(t):
        h = 2 * t - 3
        for layer in range(3):
            h = jnp.tanh(_dense(w, f"0.hidden.{layer}", h))
        return 1 + jnp.square(jnp.tanh(t)) * _dense(w, "0.last", h)

    def with_slope(f):
        return lambda t: jax.jvp(f, (t,), (jnp.ones_like(t),))

    (u, velocity), (_, acceleration) = with_slope(with_slope(position))(t)
    return jnp.square(acceleration + velocity + 16 * u).mean()


def _cross_entropy(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def _attention(joined, rows):
    Q, K, V = joined.reshape(rows, len(joined) // rows, 3, GPT_HEADS, -1).transpose(2, 0, 3, 1, 4)
    scores = Q @ K.mT * Q.shape[-1] ** -0.5
    weights = jax.nn.softmax(jnp.where(np.tri(Q.shape[2], dtype=bool), scores, -jnp.inf))
    return (weights @ V).swapaxes(1, 2).reshape(len(joined), -1)


def gpt(w, ids, following, key):
    """With a row for each token, every dense layer is a plain product of matrices."""
    x = (w["0.tokens.W"][ids] + w["0.positions.W"]).reshape(ids.size, -1)
    for block in (f"0.blocks.{index}" for index in range(GPT_DEPTH)):
        joined = _dense(w, f"{block}.attention.joined", _norm(w, f"{block}.norm1", x))
        x = x + _dense(w, f"{block}.attention.output", _attention(joined, len(ids)))
        up = _dense(w, f"{block}.up", _norm(w, f"{block}.norm2", x))
        x = x + _dense(w, f"{block}.down", up * (1 + jax.lax.erf(up * 0.5**0.5)) / 2)
    return _cross_entropy(_norm(w, "0.norm", x) @ w["0.tokens.W"].T, following.ravel())


def lstm(w, ids, following, key):
    def step(state, x):
        h, c = state
        i, f, g, o = jnp.split(x + h @ w["1.hidden.W"], 4, axis=1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    inputs = _dense(w, "1.input", w["0.W"][ids.T.ravel()]) + w["1.hidden.b"]  # all steps at once
    zeros = jnp.zeros((len(ids), len(w["1.hidden.W"])), inputs.dtype)
    _, states = jax.lax.scan(step, (zeros, zeros), inputs.reshape(*ids.T.shape, -1))
    return _cross_entropy(_dense(w, "2", states.reshape(ids.size, -1)), following.T.ravel())


LOSSES = {f.__name__: f for f in (gated, siamese, recommender, autoencoder, oscillator, gpt, lstm)}


def _optimizer(rate: float, recipe: Recipe | None) -> optax.GradientTransformation:
    if recipe is None:
        return optax.adam(rate)
    rising = optax.linear_schedule(rate / recipe.warmup, rate, recipe.warmup - 1)
    falling = optax.cosine_decay_schedule(
        rate, recipe.steps - recipe.warmup, recipe.final_rate / rate
    )
    adam = optax.adamw(
        optax.join_schedules([rising, falling], [recipe.warmup]),
        *recipe.betas,
        weight_decay=recipe.weight_decay,
        mask=lambda weights: {name: W.ndim > 1 for name, W in weights.items()},
    )
    return optax.chain(optax.clip_by_global_norm(recipe.clip_norm), adam)


def trainer(case: Case, data: tuple | None = None) -> Callable[[int], float]:
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    weights = {  # inputs first, as is usual in JAX
        name: np.array(W if name in EMBEDDINGS.get(case.name, ()) else W.T, order="C")
        for name, W in with_attention_joined(case.weights).items()
    }
    optimizer, loss = _optimizer(case.learning_rate, case.recipe), LOSSES[case.name]
    run = scanned_steps(lambda w, _, *batch: (loss(w, *batch), None), optimizer)
    # Left to itself, `init` would compile a function for every shape.
    state = (jax.device_put(weights), None, jax.jit(optimizer.init)(weights))
    return epoch_loop(run, state, *(data or case.data()), case.batch)
