"""Layers that are written in NumPy, with no backward pass."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

import numpy as np

from .._checks import is_ours
from .._graph.symbol import Symbol
from .._graph.trees import Shapes, Tree, each, named
from .._tensors.batch_axis import batched
from .._tensors.scope import recording_into, tensors_for
from .._tensors.tensor import Tensor, symbol_of
from . import calling, handwritten
from .base import Layer
from .chain import held_in, walk
from .recording import Recording
from .state import FIELDS, is_model

__all__ = ["Module"]

MODE_NAMES = ("training", "train", "is_training")  # or a default of False would hold in `fit` too
_running: ContextVar[Module | None] = ContextVar("the innermost module", default=None)


class Module(Layer):
    """Subclass this and write `forward` in NumPy. It is differentiated, and trains in the kernels.

    `forward(self, x)` or `forward(self, x, training)` is recorded on tensors, which stand for
    arrays. Given plain arrays, it simply computes. Layers that the module keeps as attributes, or
    in lists, tuples or dicts that are, belong to it: call them on tensors, as often as you like.

    Declare what is learned with `add_parameter`, and what is only kept with `add_state`, in
    `__init__` or in `build`. Draw noise with `fastnn.functional.normal_like`.
    """

    _is_handwritten = False

    def __init_subclass__(cls) -> None:
        if "backward" in vars(cls):
            raise TypeError(
                f"{cls.__name__}.backward would never run, because a module is differentiated for "
                "you; remove it, or subclass fastnn.Layer"
            )
        cls._checks = {**super(cls, cls)._checks, **cls._checks}  # type: ignore[misc]
        if "forward" in vars(cls) or not hasattr(cls.forward, "_is_a_call"):
            cls.forward = _as_a_call(cls.forward)  # type: ignore[method-assign]

    def forward(self, *args: Any, **options: Any) -> Any:
        """Returns the output for a batch: one tensor, or a dict of them."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, x)")

    def backward(self, dy: np.ndarray) -> np.ndarray:
        """A module has none of its own; `model.backward` and `fastnn.grad` differentiate it."""
        raise TypeError("a module is differentiated by model.backward(dy), or by fastnn.grad")

    def add_state(self, name: str, initial: Any, shape: Any = None) -> None:
        """Declares an array that is kept and saved but not learned, such as a running mean.

        Assigning it in `forward` updates it in each training step, unless the module is frozen.
        """
        self._add(name, initial, shape, penalized=False, learned=False)
        self._parameters[name].is_flag = np.asarray(initial).dtype == bool

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.forward(*args, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        graph, layers = recording_into(), [layer for _, layer in held_in(value, Layer)]
        if graph and name not in self._parameters:
            _note_assignment(self, name, value, Recording.around(graph))
        if self._built and layers != [x for _, x in held_in(vars(self).get(name), Layer)]:
            raise AttributeError(
                f"the layers in {type(self).__name__}.{name} cannot change once the model is "
                "built; make a new model"
            )
        super().__setattr__(name, value)
        if name == "trainable" or not self.trainable:
            for layer in walk(self._sublayers() if name == "trainable" else layers):
                Layer.__setattr__(layer, "trainable", self.trainable)

    def _named_sublayers(self) -> dict[str, Layer]:
        """By their paths, such as "blocks.0"."""
        found: dict[int, tuple[str, Layer]] = {}
        for name, value in vars(self).items():
            for path, layer in held_in(value, Layer, name) if name not in FIELDS else ():
                found.setdefault(id(layer), (path, layer))
        if len(by_path := dict(found.values())) < len(found):
            raise ValueError(f"two keys of a dict of layers in {type(self).__name__} print alike")
        return by_path

    def _sublayers(self) -> tuple[Layer, ...]:
        return tuple(self._named_sublayers().values())

    def _prepare(self, shape: Shapes, recording: Recording, is_new: bool) -> None:
        if is_new and not self._built:
            handwritten.start_stream(self, handwritten.BUILDING)
            before = list(walk([self]))
            self.build(shape)  # type: ignore[arg-type]
            for layer in walk([self]) if not self.trainable else ():
                vars(layer)["trainable"] &= layer in before
            recording.adopt()

    def _recorded(self, x: Tree[Symbol], recording: Recording) -> Tree[Symbol]:
        """As a layer of the model itself."""
        # One of ours reads nothing but its settings, and a nested one is part of a larger code.
        if is_ours(type(self)) or recording.is_nested:
            return self._whole_pass(recording, x)
        return recording.run_users_code(self._whole_pass, x)

    def _whole_pass(self, recording: Recording, x: Tree[Symbol]) -> Tree[Symbol]:
        with tensors_for(recording), calling.mode(recording.training and not recording.measuring):
            out = self(each(Tensor, x))
            if not recording.is_nested:
                calling.store_state(recording)
            for what, part in named(f"the output of {type(self).__name__}.forward", out).items():
                _require_batch(what, part, recording.rows)
            if isinstance(out, dict) and not (out and all(isinstance(key, str) for key in out)):
                raise ValueError(f"a dict of outputs needs text as its keys, not {list(out)}")
            return each(lambda part: batched(symbol_of(part)), out)


def _as_a_call(forward: Callable[..., Any]) -> Any:
    """So that `module.forward(x)` and `module(x)` are the same."""
    parameters = list(inspect.signature(forward).parameters.values())[1:]
    names = [p.name if p.kind is p.POSITIONAL_OR_KEYWORD else f"*{p.name}" for p in parameters]
    mode_name = next((p.name for p in parameters if p.name in MODE_NAMES), None)
    position = names.index(mode_name) if mode_name in names else sys.maxsize

    @wraps(forward)
    def call(module: Module, *args: Any, **options: Any) -> Any:
        return run_forward(module, forward, mode_name, position, args, options)

    call._is_a_call = True  # type: ignore[attr-defined]
    return call


def run_forward(
    module: Module, forward: Any, mode_name: str | None, position: int, args: tuple, options: dict
) -> Any:
    graph, is_own = recording_into(), _running.get() is module  # as in super().forward(x)
    module = Recording.around(graph).members.get(id(module), module) if graph else module  # type: ignore[assignment]
    given = args[position] if position < len(args) else options.pop(mode_name or "training", None)
    token = _running.set(module)
    try:
        with calling.mode(given) as training:
            if mode_name and position >= len(args):
                options[mode_name] = training
            run = partial(forward, module, **options)
            return run(*args) if is_own or not graph else _record(module, run, args, graph)
    finally:
        _running.reset(token)


def _record(module: Module, run: Callable[..., Any], args: tuple, graph: Any) -> Any:
    recording, results = Recording.around(graph), []
    is_stray = recording.members and id(module) not in recording.members and not module._built
    if is_stray and (module._parameters or type(module).build is not Layer.build):
        raise ValueError(
            f"{module!r} belongs to no model, so it would never learn. Make it in __init__ or "
            "build, and keep it on self, perhaps in a list or dict"
        )
    x = each(partial(_forked, recording), args[0]) if args else None

    def formula() -> Any:
        results.append(run(x, *args[1:]) if args else run())
        return _symbols_in(results[0])

    recording.call(module, _symbols_in(x), formula)
    return results[0]


def _forked(recording: Recording, x: Any) -> Any:
    """The same tensor under a name of its own, so that this call has its own gradient for it."""
    if not isinstance(x, Tensor):
        return x
    fork = Tensor(recording.fork(symbol_of(x)))
    fork._memory, fork._changes = x._memory, x._changes
    return fork


def _symbols_in(value: Any) -> Tree[Symbol]:
    """Within a model, modules pass each other anything. The tensors in it are kept track of."""
    if isinstance(value, Tensor | np.ndarray):
        return symbol_of(value)
    parts = dict(enumerate(value)) if isinstance(value, tuple | list) else value
    pairs = parts.items() if isinstance(parts, dict) else ()
    return {str(key): symbol_of(part) for key, part in pairs if isinstance(part, Tensor)}


def _require_batch(what: str, out: Any, rows: int) -> None:
    if not isinstance(out, Tensor | np.ndarray):
        cure = "; name several outputs in a dict" * isinstance(out, tuple | list)
        raise TypeError(f"{what} must be a tensor, not {out!r}{cure}")
    if (shape := symbol_of(out).shape)[:1] != (rows,):
        raise ValueError(
            f"{what} must have a row for each of the {rows} samples, but has shape {shape}"
        )


def _note_assignment(module: Module, name: str, value: Any, recording: Recording) -> None:
    what = f"{type(module).__name__}.{name}"
    if any(held_in(value, Tensor)):
        raise TypeError(
            f"forward is recorded once, so {what} would not follow the steps. Declare it with "
            f"self.add_state({name!r}, initial); or use a local variable, and return it in a dict"
        )
    if any(held_in(value, Layer)) or is_model(value):
        raise TypeError(f"make {what} in __init__ or build; forward cannot add layers")
    if type(value) in (int, float) and value != vars(module).get(name, value):
        recording.counters.append((module, name))
