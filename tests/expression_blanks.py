"""Fills in the blanks of a form, such as {axis}, at random. NumPy then judges the line."""

import math

import fastnn as nn

WIDTHS = [1, 2, 3, 3, 5, 8, 17, 33]


def require(condition):
    if not condition:
        raise ValueError("this form does not suit this operand")


class Blanks:
    """Each method gives the text for the blank of its name, to go with the operand `a`."""

    def __init__(self, program, rng, operand):
        self.program, self.rng, self.operand = program, rng, operand
        self.sizes = program.sizes_of(operand)  # None for one that follows the batch's
        self.shape = program.shape_of(operand)
        self.ndim = len(self.shape)
        self.chosen_axis = self.axis()

    def __getitem__(self, blank):
        return getattr(self, blank)()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def a(self):
        return self.operand

    def v(self):
        return self.pick(*self.program.variables)

    def small(self):
        """For a product that may pair every value with every other."""
        require(math.prod(self.program.shape_of(name := self.v())) <= 200)
        return name

    def array(self, shape):
        """A new parameter or constant."""
        return self.program.add_array(self.rng.normal(size=shape), self.pick(True, True, False))

    def b(self):
        """Something that broadcasts with `a`."""
        kind = self.pick("variable", "variable", "part", "array", "array", "number")
        if kind == "variable":
            return self.pick(*filter(self.broadcasts, self.program.variables))
        if kind == "part" and self.ndim:
            return f"{self.a()}.mean({self.axes()}, keepdims=True)"
        shape = [self.pick(n or 1, n or 1, 1) if n != 1 else self.pick(1, 1, 3) for n in self.sizes]
        shape = self.pick(shape, shape[1:], shape[1:], shape[2:], [2, *shape])
        return self.pick("0.7", "2", "(-1.3)") if kind == "number" else self.array(shape)

    def broadcasts(self, other):
        shape = self.program.shape_of(other)
        pairs = zip(reversed(shape), reversed(self.shape), strict=False)
        return all(1 in pair or pair[0] == pair[1] for pair in pairs)

    def alike(self):
        same = [v for v in self.program.variables if self.program.shape_of(v) == self.shape]
        return self.pick(*same) if self.rng.random() < 0.7 else self.array(self.shape)

    def flag(self):
        return self.pick(True, False)

    def count(self):
        return self.pick(1, 2, 3)

    def exponent(self):
        return self.pick(0, 0.5, -0.5, -1, -2, 1.5, 2.0, 9, -0.3)

    def order(self):
        return self.pick(None, 1, 2, 3, "np.inf", "-np.inf")

    def special(self):
        return self.pick("np.inf", "-np.inf", "np.nan")

    def mode(self):
        return repr(self.pick("constant", "edge", "reflect", "symmetric", "wrap"))

    def axis(self):
        return int(self.rng.integers(-self.ndim, self.ndim)) if self.ndim else None

    def same_axis(self):
        return self.chosen_axis

    def axes(self):
        some = tuple(axis for axis in range(self.ndim) if self.flag())
        return self.pick(None, self.axis(), some, some) if self.ndim else None

    def permutation(self):
        return self.rng.permutation(self.ndim).tolist()

    def rims(self):
        return [(self.pick(0, 0, 1, 2), self.pick(0, 0, 1)) for _ in self.shape]

    def new_shape(self):
        rest = math.prod(self.shape[1:])
        factor = self.pick(*(n for n in range(1, rest + 1) if rest % n == 0))
        first = self.pick(f"{self.a()}.shape[0]", f"len({self.a()})")
        return self.pick(
            *(f"{first}, -1", f"{first}, {factor}, -1", f"{first} * {factor}, -1"),
            *(f"-1, {factor}", f"{factor}, -1", f"-1, 1, {factor}", "x.shape[0], -1"),
        )

    def larger_shape(self):
        sizes = [f"{self.a()}.shape[{i}]" if n != 1 else "3" for i, n in enumerate(self.sizes)]
        return "(" + "".join(f"{n}, " for n in self.pick([], ["2"], ["x.shape[0]"]) + sizes) + ")"

    def whole_numbers(self, size, source=None):
        """A tensor of them, from 0 up to `size`."""
        return f"np.floor(abs({source or self.v()}) * 3 % {size}).astype(int)"

    def ids(self):
        return self.whole_numbers(5, self.a())

    def picks(self):
        return self.whole_numbers(self.shape[1], f"{self.a()}.reshape(len({self.a()}), -1)[:, 0]")

    def indices(self, axis=None):
        size = self.shape[self.chosen_axis if axis is None else axis]
        plain = self.rng.integers(-size, size, self.pick((2,), (2,), (1,), (3, 1), (3, 2)))
        return self.pick(plain.tolist(), f"np.array({plain.tolist()})", self.whole_numbers(size))

    def best(self):
        return f"{self.alike()}.argmax({self.chosen_axis}, keepdims=True)"

    def slice(self):
        ends = ("", "", 1, 2, -1, -2)
        return f"{self.pick(*ends)}:{self.pick(*ends)}:{self.pick('', '', 2, -1, -3)}"

    def slices(self, arrays=False):
        entries = []
        for axis, size in enumerate(self.shape):
            mask = (self.rng.random(size) < 0.6).tolist() if size < 40 else 0
            kinds = [":", ":", self.slice(), self.rng.integers(-size, size)]
            entries.append(
                self.pick(*kinds, *[self.indices(axis), self.indices(axis), mask] * arrays)
            )
        start, end = sorted(self.rng.integers(self.ndim + 1, size=2))
        entries = self.pick(entries, entries[: end or 1], [*entries[:start], "...", *entries[end:]])
        if self.rng.random() < 0.3:
            entries.insert(self.rng.integers(len(entries) + 1), None)
        return ", ".join(map(str, entries)) or "()"

    def index(self):
        return self.slices(arrays=True)

    def table(self):
        return self.array((5, *self.pick((), (self.pick(*WIDTHS),), (2, 3))))

    def stack(self):
        return self.pick([], [], [self.pick(n or 1, 1) for n in self.sizes[1:-2]], [2])

    def right(self):
        matrix = (*self.stack(), self.shape[-1], self.pick(*WIDTHS))
        return self.array(self.pick(matrix, matrix, self.shape[-1:]))

    def left(self):
        matrix = (*self.stack(), self.pick(*WIDTHS), self.shape[-2:][0])
        return self.array(self.pick(matrix, matrix, matrix[-1:]))

    def einsum(self):
        labels = "abcdef"[: self.ndim]
        terms, operands = [labels], [self.a()]
        sizes = dict(zip(labels, self.sizes, strict=True)) | {"y": 3, "z": self.pick(*WIDTHS)}
        for _ in range(self.pick(0, 1, 1, 1, 2)):
            if self.flag():
                terms.append("".join(self.pick(k, k, k.upper()) for k in labels))
                operands.append(self.alike())
            else:
                own = [k for k in self.rng.permutation(list(sizes)) if sizes[k] and self.flag()]
                terms.append("".join(own))
                operands.append(self.array([sizes[k] for k in own]))
        kept = "".join(k for k in dict.fromkeys("".join(terms)) if self.rng.random() < 0.6)
        result = self.pick("", f"->{kept}", f"->{kept}", f"->{kept[::-1]}")
        subscripts = ",".join(terms) + result
        return ", ".join([repr(self.pick(subscripts, subscripts.replace("a", "..."))), *operands])

    def layer(self, kind, *settings, **shapes):
        """Often one that is already in use."""
        return self.program.add_layer(kind, settings, shapes, self.rng)

    def features(self):
        """A vector with a number for each sample has none."""
        require(self.ndim > 1 or self.shape[0] % self.program.batches[0])
        return self.sizes[-1:]

    def dense(self):
        units = self.pick(self.shape[-1], self.pick(*WIDTHS))
        self.last_dense = self.layer(nn.Dense, units, W=(units, *self.features()), b=(units,))
        return self.last_dense

    def weights(self):
        return f"{self.last_dense}.W"

    def layer_norm(self):
        return self.layer(nn.LayerNorm, gamma=self.features(), beta=self.sizes[-1:])

    def batch_norm(self):
        require(min(self.program.batches) > 1 and math.prod(self.shape[:-1]) > 1)
        return self.layer(nn.BatchNorm, gamma=self.features(), beta=self.sizes[-1:])

    def dropout(self):
        return self.layer(nn.Dropout, 0.3)

    def embedding(self):
        return self.layer(nn.Embedding, 5, width := self.pick(*WIDTHS), W=(5, width))

    def images(self):
        """One for each sample, or several."""
        require(self.ndim >= 4 and self.program.has_rows(self.a()))
        return f"{self.a()}.reshape(-1, *{self.a()}.shape[-3:])"

    def convolution(self):
        filters = self.pick(1, 3, 17)
        return self.layer(nn.Conv2D, filters, 3, W=(filters, 3, 3, self.sizes[-1]), b=(filters,))

    def pooling(self):
        return self.layer(self.pick(nn.MaxPool2D, nn.AvgPool2D, nn.GlobalAvgPool2D))
