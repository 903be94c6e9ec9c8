"""A list of layers with its shapes, weights and seed: all that is needed to record a graph."""

from __future__ import annotations

import copy
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._compiler.native import NativeRunner
from .._compiler.runner import NumpyRunner, Runner
from .._data.dicts import merged
from .._data.sources import Dataset
from .._graph import steps
from .._graph.trees import Shapes
from ..layers import BatchNorm, Dropout, Layer, Module
from ..layers.built_in import BuiltIn
from ..layers.chain import TRIAL_ROWS, as_layers, plan_shapes, walk
from ..layers.parameter import Parameter
from ..layers.recording import Recording
from ..layers.repeatable import require_repeatable
from ..layers.state import LayerStates, notes_on
from .guard import Guard
from .store import Progress, Store

Names = Any  # a tuple of a DataFrame's columns, a dict of such, or None


class Network:
    store: Store  # once built
    input_names: Names = None
    output_names: Names = None
    is_checked = True  # whether `output_shape` was worked out, and not only read from a file
    planned_rows = TRIAL_ROWS  # a module may work only for some sizes of batch

    def __init__(self, layers: Iterable[Layer], seed: int, dtype: np.dtype, backend: str) -> None:
        self.guard = Guard()
        require_new_list(layers)
        self.layers = as_layers(layers)
        self._given = (layers, tuple(map(id, layers))) if isinstance(layers, list | tuple) else None
        if not self.layers:
            raise ValueError("a model needs at least one layer")
        self.seed, self.dtype, self.backend = seed, dtype, backend
        self.states = LayerStates([])
        self.input_shape: Any = None  # that of one row, or a dict of them; so is the output's
        self.output_shape: Any = ()
        self.planned_shape: Any = None  # the input's, from before the network is built
        self.originals: list[Layer] = []  # of a twin's layers
        self.adopt_layers()

    def adopt_layers(self) -> None:
        """Until the network is built, its modules may add some."""
        layers = list(walk(self.layers))
        for layer in layers:
            if layer._guard not in (None, self.guard):
                raise ValueError(
                    f"{layer!r} belongs to another model. Give it to the module before making this "
                    "model, which then takes a copy"
                )
            vars(layer)["_guard"] = self.guard
        self.all_layers, self.modules = layers, [x for x in layers if isinstance(x, Module)]
        self.states.layers = [layer for layer in layers if layer._is_handwritten]

    def require_same_layers(self) -> None:
        if (
            self.modules
            and self.input_shape is not None
            and self.all_layers != [*walk(self.layers)]
        ):
            raise RuntimeError(
                "a module's list or dict of layers has changed since the model was built; put it "
                "back, or make a new model"
            )

    def __del__(self) -> None:
        # The layers refer to the guard, so a list that no one can give again would be a cycle, and
        # keep the weights in memory. The two references are the guard's and the argument's.
        self._given, guard = None, vars(self).get("guard")
        if guard and guard.trained_list and sys.getrefcount(guard.trained_list[0]) <= 2:
            guard.trained_list = None

    def seed_own_layers(self) -> None:
        self.adopt_layers()
        for number, layer in enumerate(x for x in self.all_layers if not isinstance(x, BuiltIn)):
            notes_on(layer).seed = steps.stream_seed(self.seed, steps.OWN_LAYERS, number)

    def note_training(self) -> None:
        """From now on, the list that made this network is refused for another."""
        self.guard.trained_list = self._given

    def names_after(self, data: Dataset) -> tuple[Names, Names]:
        """The names of the inputs and outputs, once the network has trained on this data."""
        outputs = data.targets.names if data.targets else None
        return merged(self.input_names, data.inputs.names), merged(self.output_names, outputs)

    def plan(self, input_shape: Shapes, rows: int = TRIAL_ROWS) -> Shapes:
        """The output's shape. Until `build`, nothing is fixed, so bad data can still be refused."""
        if self.input_shape is None:
            adopt = self.seed_own_layers if self.modules else lambda: None
            self.output_shape = plan_shapes(self.layers, input_shape, rows, self.dtype, adopt)
            self.planned_shape, self.planned_rows = input_shape, rows
        return self.output_shape

    def build(self, input_shape: Shapes) -> None:
        """Allocates and initializes the weights for the shapes last planned."""
        if self.input_shape is not None:
            return
        parameters = [p for layer in self.all_layers for p in layer._parameters.values()]
        try:
            self.store = Store(parameters, self.dtype, self.states)
            self._fill(self.store)
        except BaseException:
            for parameter in parameters:
                parameter.offset = -1
            raise
        for parameter in parameters:
            parameter.current = None
        for layer in self.all_layers:
            vars(layer)["_built"] = True
        self.input_shape = self.planned_shape = input_shape

    def twin(self, dtype: Any = None, *, only: Layer | None = None) -> Network:
        """A copy of a built network, which draws the same masks next. `only` takes one layer."""
        source = self if only is None else only
        layers = copy.deepcopy(self.layers if only is None else (only,))
        twin = Network(layers, self.seed, np.dtype(dtype or self.dtype), self.backend)
        assert source.input_shape is not None and source.output_shape is not None
        # The copies know their shapes. Planning again would call users' `build` a second time.
        twin.output_shape = source.output_shape
        twin.build(source.input_shape)
        twin.originals = list(walk(self.layers if only is None else (only,)))
        twin.store.progress = copy.copy(self.store.progress)
        return twin

    def reset(self) -> None:
        self._fill(self.store)
        self.store.gradients[...] = 0
        self.store.moments, self.store.progress, self.store.set_aside = [], Progress(), ()
        self.states.reset()
        self.guard.trained_list = self.input_names = self.output_names = None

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

    def recording(self, rows: int, *, training: bool, keep_all: bool = False) -> Recording:
        recording = Recording(self.dtype, rows, training=training, keep_all=keep_all)
        self.require_same_layers()
        # A user's code may name a layer of the model that this is a twin of.
        recording.members = dict(zip(map(id, self.originals), self.all_layers, strict=False))
        recording.members |= {id(layer): layer for layer in self.all_layers}
        recording.seed = self.seed
        # A mask's stream depends on the weights before it, not on other dropout layers' rates.
        weighted, drawn = 0, Counter[int]()
        for layer in self.all_layers if training else ():
            weighted += "W" in layer._parameters
            if isinstance(layer, Dropout) and layer.p > 0:
                seed = steps.stream_seed(self.seed, steps.MASKS, weighted, drawn[weighted])
                recording.mask_seeds[id(layer)] = seed
                drawn[weighted] += 1
        return recording

    def runner(self, graph: Recording) -> Runner:
        require_repeatable(graph)
        return NativeRunner(graph) if self.backend == "native" else NumpyRunner(graph)

    def frozen(self) -> tuple[bool, ...]:
        """A flag for each parameter of the store; empty if none is frozen."""
        flags = tuple(not layer.trainable for layer in self.all_layers for _ in layer._parameters)
        return flags if any(flags) else ()

    def missed_steps(self) -> dict[Parameter, int]:
        """For each parameter that is learning again, the updates for which it was frozen."""
        missed = self.store.progress.missed
        frozen = (self.frozen() or (False,) * len(missed)) if missed else ()
        each = zip(self.store.parameters, missed, frozen, strict=False)
        return {parameter: count for parameter, count, still in each if count and not still}

    def standing(self) -> tuple:
        """A recorded training step is good for as long as this stays the same."""
        return self.guard.version, self.missed_steps()

    def learning_batch_norms(self) -> list[BatchNorm]:
        return [
            x for x in self.all_layers if isinstance(x, BatchNorm) and x.trainable and x._parameters
        ]

    def fewest_training_rows(self) -> int:
        """Batch norm cannot take the variance of a single value."""
        pixels = (max((x.input_shape or ())[:-1], default=1) for x in self.learning_batch_norms())
        return 2 if 1 in pixels else 1

    def require_training_rows(self, rows: int) -> None:
        if rows < self.fewest_training_rows():
            raise ValueError(
                "batch norm cannot train on a batch of one row: its variance is zero. Use a "
                "batch_size of at least 2, or LayerNorm"
            )


def require_new_list(layers: Iterable[Layer]) -> None:
    """A loop over settings that forgets to make new layers would compare trained models."""
    if not isinstance(layers, list | tuple):
        return
    for layer in walk(x for x in layers if isinstance(x, Layer)):
        trained, members = (layer._guard and layer._guard.trained_list) or (None, None)
        if layer._parameters and trained is layers and members == tuple(map(id, layers)):
            raise ValueError(
                "this list of layers has already been trained in another model, so the new model "
                "would not start afresh. Make the layers anew for each model; or, to go on from "
                "their weights, give model.layers or list(layers)"
            )


def _checked_start(parameter: Parameter, values: np.ndarray) -> np.ndarray:
    if np.shape(values) != parameter.shape or not np.isfinite(values).all():
        raise ValueError(
            f"an initializer must return finite values of shape {parameter.shape}; "
            f"it returned shape {np.shape(values)}"
        )
    return values
