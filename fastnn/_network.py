"""A list of layers with its shapes, weights and seed: all that is needed to record a program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ._engine import steps
from ._engine.native import NativeRunner
from ._engine.parameters import Guard, Parameter, Progress, Store
from ._engine.program import Program, Shape
from ._engine.runner import NumpyRunner, Runner
from .layers import BatchNorm, Dropout, Layer
from .layers.chain import as_layers, plan_shapes, walk


class Network:
    store: Store  # once built

    def __init__(self, layers: Iterable[Layer], seed: int, dtype: np.dtype, backend: str) -> None:
        self.layers = as_layers(layers)
        if not self.layers:
            raise ValueError("a model needs at least one layer")
        self.seed, self.dtype, self.backend = seed, dtype, backend
        self.all_layers = list(walk(self.layers))
        self.guard = Guard()
        self.input_shape: Shape | None = None
        self.output_shape: Shape = ()
        for layer in self.all_layers:
            vars(layer)["_guard"] = self.guard

    def plan(self, input_shape: Shape) -> Shape:
        """The output's shape. Until `build`, nothing is fixed, so bad data can still be refused."""
        if self.input_shape is None:
            self.output_shape = plan_shapes(self.layers, input_shape)
        return self.output_shape

    def build(self, input_shape: Shape) -> None:
        """Allocates and initializes the weights for the shapes last planned."""
        if self.input_shape is not None:
            return
        parameters = [p for layer in self.all_layers for p in layer._parameters.values()]
        try:
            self.store = Store(parameters, self.dtype)
            self._fill(self.store)
        except BaseException:
            for parameter in parameters:
                parameter.offset = -1
            raise
        for parameter in parameters:
            parameter.current = None
        for layer in self.all_layers:
            vars(layer)["_built"] = True
        self.input_shape = input_shape

    def reset(self) -> None:
        self._fill(self.store)
        self.store.gradients[...] = 0
        self.store.moments, self.store.progress = [], Progress()

    def _fill(self, store: Store) -> None:
        # A stream for each layer with weights: adding dropout or batch norm shifts no weight.
        drawn = 0
        for parameter in store.parameters:
            start = parameter.start
            if callable(parameter.initial):
                drawn += 1
            if callable(start):
                rng = np.random.default_rng(steps.stream_seed(self.seed, steps.WEIGHTS, drawn))
                start = _checked_start(parameter, start(parameter.shape, rng))
            assert parameter.value.array is not None
            parameter.value.array[...] = start

    def program(self, rows: int, *, training: bool, keep_all: bool = False) -> Program:
        program = Program(self.dtype, rows, training=training, keep_all=keep_all)
        # A mask's stream depends on the weights before it, not on other dropout layers' rates.
        weighted, drawn = 0, Counter[int]()
        for layer in self.all_layers if training else ():
            weighted += "W" in layer._parameters
            if isinstance(layer, Dropout) and layer.p > 0:
                seed = steps.stream_seed(self.seed, steps.MASKS, weighted, drawn[weighted])
                program.mask_seeds[id(layer)] = seed
                drawn[weighted] += 1
        return program

    def runner(self, program: Program) -> Runner:
        return NativeRunner(program) if self.backend == "native" else NumpyRunner(program)

    def fewest_training_rows(self) -> int:
        """Batch norm cannot take the variance of a single value."""
        single = any(
            isinstance(layer, BatchNorm)
            and layer.trainable
            and max(layer.input_shape[:-1], default=1) == 1  # type: ignore[index]
            for layer in self.all_layers
        )
        return 2 if single else 1

    def require_training_rows(self, rows: int) -> None:
        if rows < self.fewest_training_rows():
            raise ValueError(
                "batch norm cannot train on a batch of one row: its variance is zero. Use a "
                "batch_size of at least 2, or LayerNorm"
            )


def _checked_start(parameter: Parameter, values: np.ndarray) -> np.ndarray:
    if np.shape(values) != parameter.shape or not np.isfinite(values).all():
        raise ValueError(
            f"an initializer must return finite values of shape {parameter.shape}; "
            f"it returned shape {np.shape(values)}"
        )
    return values
