"""What an op's ONNX form works with. `io/_onnx_writer.py` has the writer.

A form gets what depends on the input as a `Value`, and all else as an array. It returns the first
output. Like the kernels, the forms keep indices and truth values as floating-point numbers.

Some forms spell a float64 op out in arithmetic. The standard keeps settings such as ε, and layer
norm's statistics, in float32, and ONNX Runtime has no float64 convolution, average pooling or erf.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

Writer = Any  # it needs the onnx package, which the ops do not


class Value(NamedTuple):
    name: str
    channels_first: bool = False
    shape: tuple[int, ...] = ()  # known for a form's inputs

    @property
    def ndim(self) -> int:
        return len(self.shape)


def operator(name: str) -> Callable[..., Value]:
    """The form of an op that ONNX has too."""
    return lambda writer, *inputs: writer.node(name, *inputs)


def comparison(name: str) -> Callable[..., Value]:
    return lambda writer, A, B: writer.cast(writer.node(name, A, B))


def remainder_form(writer: Writer, A: Any, B: Any) -> Value:
    """ONNX's has the sign of A, and NumPy's that of B."""
    rest = writer.node("Mod", A, B, fmod=1)
    is_opposite = writer.node("Less", writer.node("Mul", writer.node("Sign", rest), B), 0.0)
    return writer.node("Where", is_opposite, writer.node("Add", rest, B), rest)


def where_form(writer: Writer, A: Any, B: Any, C: Any) -> Value:
    return writer.node("Where", writer.cast(A, bool), B, C)


def share_form(writer: Writer, A: Any, B: Any, C: Any) -> Value:
    tie = writer.node("Where", writer.node("Equal", B, C), writer.node("Mul", A, 0.5), 0.0)
    return writer.node("Where", writer.node("Less", C, B), A, tie)


# ONNX lacks these three. Their forms keep the digits that the plain formulas would lose.


def _near_zero(writer: Writer, A: Value, near: Value, elsewhere: Value) -> Value:
    return writer.node("Where", writer.node("Less", writer.node("Abs", A), 0.5), near, elsewhere)


def expm1_form(writer: Writer, A: Value) -> Value:
    t = writer.node("Tanh", writer.node("Mul", A, 0.5))
    near = writer.node("Div", writer.node("Add", t, t), writer.node("Sub", 1.0, t))
    return _near_zero(writer, A, near, writer.node("Sub", writer.node("Exp", A), 1.0))


def log1p_form(writer: Writer, A: Value) -> Value:
    rounded = writer.node("Add", A, 1.0)
    log, lost = writer.node("Log", rounded), writer.node("Sub", A, writer.node("Sub", rounded, 1.0))
    return _near_zero(writer, A, writer.node("Add", log, writer.node("Div", lost, rounded)), log)


def logaddexp_form(writer: Writer, A: Any, B: Any) -> Value:
    gap = writer.node("Neg", writer.node("Abs", writer.node("Sub", A, B)))
    gap = writer.node("Where", writer.node("Equal", A, B), 0.0, gap)  # both may be infinite
    return writer.node("Add", writer.node("Max", A, B), log1p_form(writer, writer.node("Exp", gap)))
