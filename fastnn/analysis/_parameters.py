"""Sets an estimator's hyper-parameters, by their own names or by the course's."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from .._checks import whole_number
from ..layers import Layer
from ..model import Sequential

SYNONYMS = {"rate": "learning_rate_init", "optimizer": "solver", "epochs": "max_iter"}
SOLVERS_WITH = {"momentum": ("sgd",), "beta_1": ("adam",), "beta_2": ("adam", "rmsprop")}


def fresh_copy(estimator: Any) -> Any:
    """The same settings, with nothing learned."""
    if isinstance(estimator, Sequential):
        raise TypeError(
            "a Sequential does not know how it is to be trained; give an estimator, such as "
            "MLPRegressor(layers=[...]) or MLPClassifier(layers=[...])"
        )
    return clone(estimator)


def set_parameters(estimator: Any, settings: dict[str, Any]) -> Any:
    """Like `set_params`, but an MLP, in a pipeline too, also takes width, depth and SYNONYMS."""
    known = estimator.get_params()
    direct, shapes = {}, dict[str, dict[str, Any]]()
    for name, value in settings.items():
        last = name.rpartition("__")[2]
        prefix = name.removesuffix(last)
        is_ours = name not in known and prefix + "hidden_layer_sizes" in known
        if is_ours and last in ("width", "depth"):
            shapes.setdefault(prefix, {})[last] = value
        else:
            direct[prefix + SYNONYMS.get(last, last) if is_ours else name] = value
    estimator.set_params(**clone(direct, safe=False))
    for prefix, shape in shapes.items():
        known, name = estimator.get_params(), prefix + "hidden_layer_sizes"
        estimator.set_params(**{name: _sizes(np.atleast_1d(known[name]).tolist(), **shape)})
    return estimator


def variants_of(estimator: Any, settings: Iterable[dict[str, Any]]) -> Iterator[Any]:
    return (set_parameters(fresh_copy(estimator), one) for one in settings)


def require_effect(estimator: Any, names: Collection[str]) -> None:
    """Refuses to vary what an MLP would ignore, since a flat curve would look like a finding."""
    known = estimator.get_params()
    for name in names:
        last = name.rpartition("__")[2]
        prefix = name.removesuffix(last)
        if prefix + "hidden_layer_sizes" not in known:
            continue
        varied = {other.removeprefix(prefix) for other in names if other.startswith(prefix)}
        if SYNONYMS.get(last) in varied:
            raise ValueError(f"{last} is another name for {SYNONYMS[last]}; give only one")
        has_layers = "layers" not in varied and known.get(prefix + "layers") is not None
        if has_layers and last in ("width", "depth", "hidden_layer_sizes", "activation"):
            raise ValueError(f"{name} cannot change an MLP that was given layers=")
        solver = known.get(prefix + "solver")
        if solver not in SOLVERS_WITH.get(last, (solver,)) and not varied & {"solver", "optimizer"}:
            raise ValueError(
                f"{name} has no effect with solver={solver!r}; use {SOLVERS_WITH[last][0]!r}"
            )


def _sizes(now: list[int], width: Any = None, depth: Any = None) -> tuple[int, ...]:
    """A deeper network repeats its last hidden layer."""
    depth = len(now) if depth is None else whole_number("depth", depth, 0)
    if width is not None:
        return (whole_number("width", width),) * depth
    if depth and not now:
        raise ValueError("the MLP has no hidden layer to repeat, so depth needs a width too")
    return tuple((now + now[-1:] * depth)[:depth])


def fill_seeds(estimator: Any, seed: int) -> Any:
    """Gives a seed to each `random_state` that is None, so no result depends on the worker."""
    empty = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    seeds = np.random.SeedSequence(seed).generate_state(len(empty)) // 2
    return estimator.set_params(**dict(zip(empty, seeds.tolist(), strict=True)))


def plain(value: Any) -> Any:
    """A NumPy scalar as a Python one, which prints better."""
    return value.item() if isinstance(value, np.generic) else value


class LayerList(list):
    """scikit-learn copies a plain list item by item, which would untie what its layers share."""


def kept_whole(value: Any) -> Any:
    is_of_layers = type(value) in (list, tuple) and any(isinstance(x, Layer) for x in value)
    return LayerList(value) if is_of_layers else value


def as_values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not np.iterable(values) or not (listed := list(values)):
        raise ValueError(f"{name} needs a list of at least one value, not {values!r}")
    return [kept_whole(plain(value)) for value in listed]
