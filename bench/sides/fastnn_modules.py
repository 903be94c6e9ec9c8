"""The modules in fastnn: those of examples/modules/ and two of its own, through `fit`."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import fastnn as nn
from bench import module_cases as sizes
from bench.module_cases import Case, Recipe
from bench.sides.with_fastnn import use_worker_threads
from examples.modules import autoencoder, gated_residual, oscillator, recommender, siamese


def _of_layers(network: Callable[..., list], *arguments: int) -> Callable[..., nn.Sequential]:
    return lambda **options: nn.Sequential(network(*arguments), **options)


def _lstm() -> list[nn.Layer]:
    embedding = nn.Embedding(sizes.CHARACTERS, 64)
    return [embedding, nn.LSTM(128, return_sequences=True), nn.Dense(sizes.CHARACTERS)]


def gpt(characters: int = sizes.CHARACTERS, **options: Any) -> nn.Sequential:
    shape = {"width": sizes.GPT_WIDTH, "depth": sizes.GPT_DEPTH, "heads": sizes.GPT_HEADS}
    return nn.models.gpt(characters, context=sizes.CONTEXT, bias=False, **shape, **options)


# For each case, what makes its model, and its loss.
MODELS = {
    "gated": (_of_layers(gated_residual.network), gated_residual.LOSS),
    "siamese": (_of_layers(siamese.network), siamese.LOSS),
    "recommender": (_of_layers(recommender.network, sizes.USERS, sizes.FILMS), recommender.LOSS),
    "autoencoder": (_of_layers(autoencoder.network, sizes.PIXELS), autoencoder.LOSS),
    "oscillator": (_of_layers(oscillator.network), oscillator.LOSS),
    "gpt": (gpt, "cross_entropy"),
    "lstm": (_of_layers(_lstm), "cross_entropy"),
}


def build(case: Case) -> nn.Sequential:
    return MODELS[case.name][0](seed=0, dtype=case.dtype)


def _optimizer(rate: float, recipe: Recipe | None) -> nn.Adam:
    if recipe is None:
        return nn.Adam(rate)
    return nn.Adam(
        nn.CosineDecay(rate, recipe.steps, warmup=recipe.warmup, final=recipe.final_rate),
        betas=recipe.betas,
        weight_decay=recipe.weight_decay,
        clip_norm=recipe.clip_norm,
    )


def settings(case: Case) -> dict[str, Any]:
    """The options of `fit`, and of `explain`."""
    optimizer = _optimizer(case.learning_rate, case.recipe)
    return {"loss": MODELS[case.name][1], "optimizer": optimizer, "batch_size": case.batch}


def _parameters(layers: dict[str, nn.Layer]) -> Iterator[tuple[str, np.ndarray]]:
    for path, layer in layers.items():
        inner = layer._named_sublayers() if isinstance(layer, nn.Module) else {}
        for name, array in [*layer.parameters.items(), *_parameters(inner)]:
            yield f"{path}.{name}", array


def weights(model: nn.Sequential) -> dict[str, np.ndarray]:
    """Copies, under names such as "1.up.W"."""
    layers = {str(index): layer for index, layer in enumerate(model.layers)}
    return {name: np.array(array, order="C") for name, array in _parameters(layers)}


def with_weights(case: Case) -> Case:
    """The case with the weights that fastnn's seed draws, for the other sides to start from."""
    model = build(case)
    model.predict(replace(case, steps=1).data()[0])
    return replace(case, weights=weights(model))


def trainer(case: Case, data: tuple | None = None) -> Callable[[int], float]:
    use_worker_threads()
    model, (X, y), options = build(case), data or case.data(), settings(case)
    return lambda epochs: float(model.fit(X, y, epochs=epochs, **options)["loss"][-1])


def follow_recipe(case: Case, training: tuple, validation: tuple) -> tuple[float, float]:
    """Trains a GPT on the batches in order. Returns the seconds and the validation loss."""
    use_worker_threads()
    start = time.perf_counter()
    model = gpt(len(case.weights["0.tokens.W"]), seed=0, dtype=case.dtype)
    model.fit(*training, shuffle=False, **settings(case))
    return time.perf_counter() - start, model.evaluate(*validation)["loss"]
