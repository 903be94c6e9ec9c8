"""Random programs in NumPy, as text that runs on plain arrays and in a module alike."""

import math
import warnings
from types import SimpleNamespace

import numpy as np
from expression_blanks import WIDTHS, Blanks
from expression_forms import FIRST_ORDER_ONLY, FORMS, NOISY
from plain_numpy import FUNCTIONAL, OPTIONS, PlainLayer

import fastnn as nn

# A batch, and perhaps a last one of another size. Some are as many rows as an axis is wide.
BATCHES = [(1,), (3,), (17,), (2, 1), (3, 2), (5, 3), (6, 4), (8, 1), (17, 5), (40, 33), (130, 7)]
TALL = [(1030, 401), (1200,)]
LARGEST, MOST_VALUES = 50, 100_000
WOBBLE = 1e-6  # more than float32 would round by


def in_place(a, b, c):
    total = 1.0 * a + b * c
    for _ in range(3):
        total *= 0.5
        total += b
        total -= c * a
        total /= 2
    return total


def pattern(shape):
    """Weights that differ from each position to the next."""
    return np.cos(np.arange(math.prod(shape)) ** 1.5).reshape(shape)


class Program:
    """Lines are drawn until there are `length` that NumPy accepts for each size of batch.

    One of them uses `focus`, a key of FORMS. No line uses a key in `without`.
    """

    def __init__(self, seed, focus=None, length=5, without=(), batches=None):
        self.seed, self.rng = seed, np.random.default_rng(seed)
        self.keys = [key for key in FORMS if key not in without]
        while not self._drawn(focus, length, batches):
            pass

    def _drawn(self, focus, length, batches):
        rng = self.rng
        self.batches = batches or BATCHES[rng.integers(len(BATCHES))]
        shape = rng.choice(WIDTHS, rng.choice([0, 1, 1, 1, 2, 2, 3, 3, 4])).tolist()
        if math.prod(shape) * self.batches[0] > MOST_VALUES / 5:
            return False
        self.X = rng.normal(size=(self.batches[0] + sum(self.batches), *shape))
        self.lines, self.variables, self.used = [], ["x"], set()
        self.weights, self.constants, self.layers = {}, {}, {}
        # The values so far: for each size of batch, and again as if rounding had differed.
        self.worlds = [{"x": self.X[-rows:]} for rows in self.batches]
        self.wobbled = [{"x": self._wobble(world["x"])} for world in self.worlds]

        scale = self.add_array(1 + rng.normal(size=shape[-1:]) / 4, learned=True)
        self._accepts(f"x * {scale}")  # so that training needs every gradient
        keys = [self.keys[i] for i in rng.integers(len(self.keys), size=length)]
        keys[rng.integers(length)] = focus or keys[0]
        for key in keys:
            if any(self._adds(key) for _ in range(8)):
                self.used.add(key)
        self.outputs = {v: self._as_rows(v) for v in self.variables[1:] if self._is_last_use(v)}
        return focus is None or focus in self.used

    def _adds(self, key):
        before = dict(self.weights), dict(self.constants), dict(self.layers)
        blanks = Blanks(
            self, self.rng, self.variables[-min(self.rng.geometric(0.5), len(self.lines))]
        )
        try:
            if self._accepts(blanks.pick(*FORMS[key]).format_map(blanks)):
                return True
        except (ValueError, TypeError, IndexError, AttributeError, MemoryError):
            pass
        self.weights, self.constants, self.layers = before
        return False

    def _accepts(self, line):
        names = self._plain_names(self.weights)
        with warnings.catch_warnings(action="ignore"):
            values = [np.asarray(eval(line, names | w)) for w in self.worlds + self.wobbled]
        exact, wobbled = values[: len(self.worlds)], values[len(self.worlds) :]
        for one, other in zip(exact, wobbled, strict=True):
            if not (
                0 < one.size <= MOST_VALUES and one.ndim <= 5 and one.dtype in (float, int, bool)
            ):
                return False
            if not (abs(one).max() < LARGEST and abs(1.0 * one - other).max() < 200 * WOBBLE):
                return False
        name = f"v{len(self.lines)}"
        for world, value in zip(
            self.worlds + self.wobbled, [*exact, *map(self._wobble, wobbled)], strict=True
        ):
            world[name] = value
        self.lines.append(line)
        self.variables.append(name)
        return True

    def _wobble(self, value):
        return value + self.rng.normal(0, WOBBLE, value.shape) if value.dtype == float else value

    def _is_last_use(self, name):
        return not any(name in line for line in self.lines) or self.rng.random() < 0.2

    def _as_rows(self, name):
        """An output has a row for each sample. Any other value is boiled down to a number."""
        if self.has_rows(name):
            return f"1.0 * {name}" if self.worlds[0][name].dtype == bool else name
        return f"np.zeros_like(x, shape=x.shape[:1]) + ({name} * pattern({name}.shape)).mean()"

    def has_rows(self, name):
        firsts = [world[name].shape[:1] for world in self.worlds]
        return firsts == [(rows,) for rows in self.batches] and None not in self.sizes_of(name)[1:]

    def shape_of(self, name):
        return self.worlds[0][name].shape

    def sizes_of(self, name):
        sizes = zip(*(world[name].shape for world in self.worlds), strict=True)
        return tuple(size[0] if len(set(size)) == 1 else None for size in sizes)

    def add_array(self, values, learned):
        name = f"{'p' if learned else 'c'}{len(self.weights) + len(self.constants)}"
        (self.weights if learned else self.constants)[name] = values
        return name

    def add_layer(self, kind, settings, shapes, rng):
        for name, known in self.layers.items():
            if known == (kind, settings, shapes) and rng.random() < 0.7:
                return name
        self.layers[name := f"layer{len(self.layers)}"] = kind, settings, shapes
        for key, shape in shapes.items():
            self.weights[f"{name}.{key}"] = rng.normal(size=shape) / math.prod(shape[1:]) ** 0.5
        return name

    def _plain_names(self, weights, **functional):
        names = {"F": SimpleNamespace(**FUNCTIONAL | functional), **weights}
        for name, (kind, _, shapes) in self.layers.items():
            names[name] = PlainLayer(kind=kind, **{key: weights[f"{name}.{key}"] for key in shapes})
        return self.names | names

    @property
    def names(self):
        return {"np": np, "in_place": in_place, "pattern": pattern, **self.constants}

    def run(self, names):
        for i, line in enumerate(self.lines):
            names[f"v{i}"] = eval(line, names)
        return {key: eval(line, names) for key, line in self.outputs.items()}

    def in_numpy(self, x, weights, **functional):
        return self.run(self._plain_names(weights, **functional) | {"x": x})

    def model(self, order=0, head=(), **options):
        """With a `head` of further layers, it takes an array in place of a dict."""
        model = nn.Sequential([Expression(self, order), *head], seed=0, **options)
        x = self.X[: self.batches[0]]
        model.forward(x if head else {"x": x})
        for path, array in model.layers[0].arrays().items():
            array[...] = self.weights[path]
        return model

    def __str__(self):
        shapes = {k: v.shape for k, v in (self.weights | self.constants).items()}
        lines = [f"v{i} = {x}  # {self.shape_of(f'v{i}')}" for i, x in enumerate(self.lines)]
        first = f"seed {self.seed}: batches of {self.batches}, x {self.shape_of('x')}, {shapes}"
        return "\n".join([first, *lines, f"return {self.outputs}"])


class Expression(nn.Module):
    """With an `order`, it gives that derivative of the program with respect to x."""

    def __init__(self, program, order):
        self.program, self.order = program, order
        self.parts = {
            name: kind(*settings, **OPTIONS.get(kind, {}))
            for name, (kind, settings, _) in program.layers.items()
        }
        for name, values in program.weights.items():
            if "." not in name:
                self.add_parameter(name, values, penalized=True)

    def arrays(self, kind="parameters"):
        inner = {f"{n}.{k}": v for n, x in self.parts.items() for k, v in getattr(x, kind).items()}
        return getattr(self, kind) | inner

    def derivative(self, x, order):
        if order:
            return {"slope": nn.grad(lambda x: weighted(self.derivative(x, order - 1)))(x)}
        names = self.program.names | self.parameters | self.parts
        return self.program.run(names | {"F": nn.functional, "x": x})

    def forward(self, inputs):
        """One array in gives one array out, which takes other paths through fit and predict."""
        if isinstance(inputs, dict):
            return self.derivative(inputs["x"], self.order)
        outputs = self.derivative(inputs, self.order).values()
        return np.concatenate([v.reshape(inputs.shape[0], -1) for v in outputs], 1)


def weighted(outputs):
    return sum((np.sqrt(1 + v * v) * pattern(v.shape[1:])).sum() for v in outputs.values())


def smooth_program(seed, focus=None, **options):
    """One that can be differentiated again and again."""
    return Program(seed, focus, length=3, without=NOISY | FIRST_ORDER_ONLY, **options)
