"""The ways to use each function that tensors take. `expression_blanks.py` fills in the blanks."""

import numpy as np

import fastnn as nn
from fastnn import functional as F


def _each(package, names, *forms):
    """The same forms for several functions, with each one's name in place of the ?."""
    return {getattr(package, n): [form.replace("?", n) for form in forms] for n in names.split()}


def _operator(function, symbol, a="{a}", b="{b}"):
    return {
        function: [f"{a} {symbol} {b}", f"{b} {symbol} {a}", f"np.{function.__name__}({a}, {b})"]
    }


POSITIVE, WHOLE, MASK, OTHER_MASK = (
    "(abs({a}) + 0.5)",
    "np.floor({a})",
    "({a} > 0.1)",
    "({b} < 0.3)",
)
ALONG = "axis={axes}, keepdims={flag}"

FORMS = {
    **_each(np, "exp expm1 exp2 sin cos tan sinh cosh tanh square sign", "np.?({a})"),
    **_each(np, "absolute fabs negative positive floor ceil trunc copy", "np.?({a})"),
    **_each(np, "isnan isinf isfinite", "np.?(np.where({a} > 0.3, {special}, {a}))"),
    **_each(np, "log log2 log10 log1p sqrt reciprocal", f"np.?({POSITIVE})"),
    **_each(np, "maximum minimum logaddexp", "np.?({a}, {b})", "np.?({b}, {a})"),
    **_operator(np.add, "+"),
    **_operator(np.subtract, "-"),
    **_operator(np.multiply, "*"),
    **_operator(np.divide, "/", POSITIVE, "(abs({b}) + 0.5)"),
    **_operator(np.floor_divide, "//", POSITIVE, "(-abs({b}) - 0.7)"),
    **_operator(np.remainder, "%", POSITIVE, "(-abs({b}) - 0.7)"),
    **_operator(np.less, "<"),
    **_operator(np.greater, ">"),
    **_operator(np.less_equal, "<=", WHOLE, "np.floor({b})"),
    **_operator(np.greater_equal, ">=", WHOLE, "np.floor({b})"),
    **_operator(np.equal, "==", WHOLE, "np.floor({b})"),
    **_operator(np.not_equal, "!=", WHOLE, "np.floor({b})"),
    **_operator(np.bitwise_and, "&", MASK, OTHER_MASK),
    **_operator(np.bitwise_or, "|", MASK, OTHER_MASK),
    **_operator(np.bitwise_xor, "^", MASK, OTHER_MASK),
    **_each(np, "logical_and logical_or logical_xor", f"np.?({WHOLE}, {OTHER_MASK})"),
    np.logical_not: [f"np.logical_not({WHOLE})"],
    np.invert: [f"~{MASK}"],
    np.power: ["{a} ** {count}", POSITIVE + " ** {exponent}", POSITIVE + " ** {b}", "1.5 ** {a}"],
    np.round: ["np.round({a})", "{a}.round(1)"],
    **_each(np, "rint diag", "np.?({a})"),
    **_each(np, "tril triu", "np.?({a})", "np.?({a}, {count} - 2)"),
    np.where: ["np.where({b} > 0.1, {a}, {b})", "np.where({a} > 0.1, {b}, {b})"],
    np.clip: ["np.clip({a}, -0.4, 0.6)", "np.clip({a}, {b}, None)", "{a}.clip({b}, {b})"],
    getattr(np, "astype", np.ndarray.astype): [
        "{a}.astype(float)",
        "{a}.astype(int)",
        WHOLE + ".astype(bool)",
    ],
    # Reductions
    **_each(np, "sum mean max min var std prod", f"np.?({{a}}, {ALONG})", "{a}.?({axis})"),
    **_each(np, "amax amin", f"np.?({{a}}, {ALONG})"),
    **_each(np, "any all", f"np.?({MASK}, {ALONG})", WHOLE + ".?({axis})"),
    **_each(np, "argmax argmin", "np.?({a}, {axis}, keepdims={flag})", "{a}.?()"),
    np.linalg.norm: [f"np.linalg.norm({{a}}, {ALONG})", "np.linalg.norm({a}, {order}, {axis})"],
    np.cumsum: ["np.cumsum({a}, {axis})", "{a}.cumsum()"],
    np.diff: ["np.diff({a}, {count}, {axis})"],
    # Shapes
    np.reshape: ["{a}.reshape({new_shape})", "np.reshape({a}, (-1, {a}.shape[-1]))"],
    np.ravel: ["{a}.ravel()", "{a}.flatten()"],
    np.expand_dims: ["np.expand_dims({a}, {axis})", "np.expand_dims({a}, (1, -1))"],
    np.squeeze: ["np.squeeze({a}.sum({same_axis}, keepdims=True), {same_axis})"],
    np.transpose: ["{a}.T", "{a}.transpose({permutation})"],
    **_each(np, "swapaxes moveaxis", "np.?({a}, {axis}, {axis})"),
    "spread": [
        "np.exp(np.broadcast_to({a}, {larger_shape}))",
        "np.broadcast_to({a}, {larger_shape}) * {b}",
    ],
    np.broadcast_to: ["np.broadcast_to({a}, {larger_shape})", "np.broadcast_to({a}, {v}.shape)"],
    **_each(np, "zeros_like ones_like", "np.?({a}) + {b}"),
    np.full_like: ["np.full_like({a}, 2) * {b}"],
    np.shape: ["{a} / np.shape({a})[{axis}]"],
    np.ndim: ["{a} * np.ndim({a})"],
    np.size: ["{a} / np.size({a})", "{a} / np.size({a}, {axis})"],
    **_each(np, "concatenate stack", "np.?([{a}, {alike}], {axis})", "np.?([{v}, {a}, {a}], -1)"),
    **_each(np, "hstack vstack column_stack", "np.?([{a}, {alike}])"),
    np.split: ["np.multiply(*np.split({a}, [1], {axis}))", "np.split({a}, {count}, {axis})[-1]"],
    np.array_split: ["np.array_split({a}, {count}, {axis})[-1]"],
    np.flip: ["np.flip({a}, {axes})"],
    np.roll: [
        "np.roll({a}, -{count}, {axis})",
        "np.roll({a}, {count})",
        "np.roll({a}, (1, 2), (0, -1))",
    ],
    np.repeat: ["np.repeat({a}, {count}, {axis})", "{a}.repeat(2)"],
    np.tile: ["np.tile({a}, {count})", "np.tile({a}, ({count}, 1, {count}))"],
    np.pad: ["np.pad({a}, {rims}, {mode})", "np.pad({a}, {rims}, constant_values=(0.5, 2))"],
    # Indexing
    nn.Tensor.__getitem__: ["{a}[{index}]", "{a}[{slices}]", "{a}[np.arange(len({a})), {picks}]"],
    np.take: ["np.take({a}, {indices}, {same_axis})", "np.take({a}, [0, -1, 0])"],
    np.take_along_axis: ["np.take_along_axis({a}, {best}, {same_axis})"],
    # Products
    np.matmul: ["{a} @ {right}", "{left} @ {a}", "{a} @ {v}", "{a} @ {alike}.swapaxes(-1, -2)"],
    np.dot: ["np.dot({a}, {right})", "np.dot({a}, {v})", "np.dot({a}.T, {alike})"],
    np.outer: ["np.outer({a}, {small})"],
    np.einsum: ["np.einsum({einsum})"],
    np.tensordot: ["np.tensordot({a}, {alike}, ({same_axis}, {same_axis}))"]
    + ["np.tensordot({a}, {small}, {count} - 1)"],
    # fastnn.functional
    **_each(F, "relu sigmoid softplus gelu silu stop_gradient", "F.?({a})"),
    **_each(F, "leaky_relu elu", "F.?({a})", "F.?({a}, 0.3)"),
    **_each(F, "softmax log_softmax", "F.?({a})", "F.?({a}, {axis})"),
    F.logsumexp: [f"F.logsumexp({{a}}, {ALONG})"],
    F.one_hot: ["F.one_hot({ids}, 5)"],
    F.take: ["F.take({table}, {ids})", "F.take({a}, {indices}, {same_axis})"],
    **_each(F, "uniform_like normal_like", "{a} + F.?({a})"),
    # What is no function
    "a chain": ["np.tanh(np.sin(F.relu({a} * {b}) + {b}) * {a} - {b}) * {b}"],
    "in place": ["in_place({a}, {b}, {b})"],
    "ddof": ["{a}.var({axis}, ddof=1)"],
    "dense": ["{dense}({a})", "F.relu({dense}({a}))", "{dense}({a}.reshape(-1, {a}.shape[-1]))"],
    "tied": ["{dense}({a}) @ {weights}"],
    "layer norm": ["{layer_norm}({a})"],
    "batch norm": ["{batch_norm}({a})", "F.relu({batch_norm}({a}))"],
    "dropout": ["{dropout}({a})", "{dropout}(F.relu({a}))"],
    "embedding": ["{embedding}({ids})"],
    "convolution": ["{convolution}({images})"],
    "pooling": ["{pooling}({images})"],
}

NOISY = {F.uniform_like, F.normal_like, "dropout"}  # plain NumPy cannot say what these give
FIRST_ORDER_ONLY = {F.stop_gradient, "layer norm", "batch norm", "convolution", "pooling"}
