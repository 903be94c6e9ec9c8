"""What an op's ONNX form works with. `io/_onnx_writer.py` has the writer.

A form gets each batch as a `Value`, and each parameter as an array. It returns the first output.

Some forms spell a float64 op out in arithmetic. The standard keeps settings such as ε, and layer
norm's statistics, in float32, and ONNX Runtime has no float64 convolution, average pooling or erf.
"""

from typing import Any, NamedTuple

Writer = Any  # it needs the onnx package, which the ops do not


class Value(NamedTuple):
    name: str
    channels_first: bool = False
    ndim: int | None = None  # known for a form's inputs
