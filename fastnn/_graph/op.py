"""The record of an operation: all that the rest of fastnn needs to know about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from .graph import Node, current_graph
from .shapes import Sizes
from .symbol import Shape, Symbol


@dataclass(eq=False, repr=False)
class Op:
    """Calling an op on symbols records it, and returns its outputs. Settings go by keyword.

    `inputs` and `outputs` name the operands, each with a pattern for its shape (see shapes.py).
    `reference(*inputs, **settings)` computes the outputs in NumPy.

    `gradient(d, ...)` is given the first output's gradient, and any operands and settings that it
    names. It returns the gradients of the inputs, in order, by recording further ops. None is zero.

    `lower(plan, *inputs, *outputs, **settings)` calls the compiled kernels. Without it, even the
    native backend runs the reference. `onnx(writer, *inputs, **settings)` writes the ONNX form.
    """

    reference: Callable[..., Any]
    inputs: dict[str, str]
    outputs: dict[str, str] = field(default_factory=dict)
    _: KW_ONLY
    gradient: Callable[..., Any] | None = None
    lower: Callable[..., None] | None = None
    onnx: Callable[..., Any] | None = None

    name: str = ""  # by default, the reference's
    # For what patterns cannot say. It gets the inputs' shapes and the settings, and may raise, or
    # return the output's shape, or a list with each one's.
    # The last input, or the last output, may then come any number of times.
    shape_rule: Callable[..., Any] | None = None
    changes: tuple[str, ...] = ()  # inputs that are updated in place
    optional: tuple[str, ...] = ()  # outputs that are left out where nothing reads them
    reports: int | None = None  # the column of the table of steps that the first output is added to
    elementwise: bool = False  # so any layout will do
    is_users: bool = False  # so its reference gets copies, and keeps NumPy's warnings

    def __post_init__(self) -> None:
        self.name = self.name or self.reference.__name__
        # A reference may also ask for the `runner`, and for which outputs are `wanted`.
        self.asks = _names(self.reference)
        operands = [*self.inputs, *self.outputs]
        if unknown := {*self.changes, *self.optional} - {*operands}:
            raise ValueError(f"{self.name} has no operand {min(unknown)}")
        if not self.is_users:
            _require_names(self, self.reference, list(self.inputs))
        if self.lower:
            _require_names(self, self.lower, ["plan", *operands])

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *inputs: Symbol | None, **settings: Any) -> Any:
        shapes = self.shapes([x.shape if x else None for x in inputs], settings)
        outputs = [Symbol(shape) for shape in shapes]
        for (name, pattern), out in zip(self.outputs.items(), outputs, strict=False):
            if name == "mask":
                out.is_mask = True
            for x, like in zip(inputs, self.inputs.values(), strict=False):
                if x and x.transposed and like == pattern:  # a gradient is stored like its weights
                    out.transposed = True
        if self.reports is not None:
            outputs[0].column = self.reports
        current_graph().add(Node(self, inputs, tuple(outputs), settings))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def shapes(self, given: list[Shape | None], settings: dict[str, Any]) -> list[Shape]:
        """The outputs' shapes, or an error that names the input at fault."""
        if self.shape_rule and (ruled := self.shape_rule(*given, **settings)) is not None:
            return ruled if isinstance(ruled, list) else [ruled]
        sizes, inputs = Sizes(settings), zip(self.inputs.items(), given, strict=True)
        # Gradients and masks must fit the values, not the other way round.
        for (name, pattern), shape in sorted(inputs, key=lambda x: _rank_of(x[0][0])):
            if shape is not None:
                sizes.learn(name, pattern, shape)
        return [sizes.of(pattern) for pattern in self.outputs.values()]

    def differentiate(self, d: Symbol, node: Node) -> tuple[Any, ...]:
        if self.gradient is None:
            raise TypeError(
                f"{self.name} has no gradient. Dense, the activations, dropout and NumPy's "
                "functions can be differentiated again and again, but other layers only once; "
                "write this one out in a module"
            )
        known = node.operands() | node.settings | {"node": node}
        gradients = self.gradient(d, **{name: known[name] for name in _names(self.gradient)[1:]})
        return gradients if isinstance(gradients, tuple) else (gradients,)


def _rank_of(name: str) -> int:
    return 2 if name == "mask" else name.startswith("d")


def _names(function: Any) -> tuple[str, ...]:
    code = getattr(function, "__code__", None)  # a ufunc has none
    return code.co_varnames[: code.co_argcount] if code else ()


def _require_names(op: Op, function: Any, expected: list[str]) -> None:
    """Operands go by position, so a function that names them must do so as the record does."""
    named = list(_names(function)[: len(expected)])
    if named != expected[: len(named)]:
        raise ValueError(f"{op.name} has {expected}, but {function.__name__} takes {named}")
