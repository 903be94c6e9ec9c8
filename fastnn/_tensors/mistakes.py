"""What cannot be recorded, and the cure for each."""

from typing import Any

ONCE = "code that is differentiated is recorded once, before a tensor has any values"

BRANCHING = (
    f"a tensor is neither True nor False: {ONCE}. In place of `if`, `and`, `or`, max and min, use "
    "np.where(condition, a, b), & and |, np.maximum and np.minimum"
)
AS_NUMBER = (
    f"a tensor cannot become a Python number: {ONCE}. Keep it a tensor, and use NumPy's functions "
    "in place of math's. To see values, use model.trace, or run the code on plain arrays"
)
AS_INDEX = (
    f"a tensor cannot index a list, bound a slice or be a size: {ONCE}. To look rows up, use "
    "fastnn.functional.take(table, indices) or an Embedding"
)
AS_ARRAY = (
    f"a tensor cannot become a plain array, or part of one: {ONCE}. Leave out np.asarray or "
    "np.array; collect tensors in a list and join them with np.stack; and to index a plain array "
    "by a tensor, use fastnn.functional.take(array, indices), or declare the array with add_state "
    "or add_parameter"
)
WRITING = (
    "a tensor cannot be written into. Make a new one, with np.where(mask, new, x), np.stack or "
    "np.concatenate; declared state is assigned whole, as in self.mean = new_mean"
)
WRITING_OUT = (
    "a tensor cannot be written into an array, and NumPy cannot write into a tensor. Leave out "
    "`out=`, and write total = total + x in place of total += x"
)
WRITING_PARAMETER = (
    "forward cannot change a parameter in place; only the optimizer changes it. Write w = w * 2 in "
    "place of w *= 2, or declare it with add_state"
)
CHANGED_THROUGH_A_VIEW = (
    "this tensor shares its memory with a slice or another view that has been changed in place, "
    "which cannot be recorded. Write a = a + b in place of a += b"
)
FROM_ANOTHER_RECORDING = (
    "this tensor is left over from an earlier recording, and has no values. Keep what "
    "must last with add_state, and return what you want to see"
)
MASK_AS_INDEX = (
    "a tensor of True and False cannot be an index, as the result's shape would depend on its "
    "values. Use np.where(mask, x, 0), and divide sums by mask.sum()"
)
NAME_AS_INDEX = (
    "a tensor has no part named {!r}. To take X or y apart by name, give it as a dict of arrays; "
    "for a DataFrame's columns, {{name: frame[name] for name in frame.columns}}"
)
EMPTY = "this gives a tensor with no elements, which cannot be recorded"

INSTEAD = {
    name: f"use {way}"
    for names, way in {
        "view": "reshape",
        "cumprod": "np.exp(np.cumsum(np.log(x)))",
        "average": "np.mean, or (x * weights).sum() / weights.sum()",
        "nan_to_num": "np.where(np.isnan(x), 0, x)",
        "permute": "transpose",
        "unsqueeze": "np.expand_dims, or None as an index",
        "detach": "fastnn.functional.stop_gradient",
        "relu sigmoid gelu softmax log_softmax logsumexp": "the one in fastnn.functional",
        "expit": "fastnn.functional.sigmoid",
        "item tolist numpy": "model.trace, or call the module on a plain array",
        "fill put copyto putmask place fill_diagonal": "np.where, which makes a new tensor",
        "sort argsort median partition unique nonzero": "max, min, argmax or np.where",
        "insert append delete": "slices and np.concatenate",
    }.items()
    for name in names.split()
}


SPELLINGS = {"dim": "axis", "keepdim": "keepdims"}  # PyTorch's, and NumPy's


def name_of(function: Any) -> str:
    package = getattr(function, "__module__", "numpy").replace("numpy", "np", 1)
    return f"{package}.{function.__name__}"


def wrong_arguments(function: Any, complaint: str) -> str:
    """Python's complaint names the function that records, which the user has never heard of."""
    problem = complaint.partition("() ")[2]
    cures = [f"; write {ours}=" for other, ours in SPELLINGS.items() if repr(other) in problem]
    return f"on a tensor, {name_of(function)} {problem}{''.join(cures)}"


def unsupported(name: str) -> str:
    cure = INSTEAD.get(name.rpartition(".")[2], "write it with those that docs/modules.md lists")
    return (
        f"{name} cannot be recorded on a tensor; {cure}. Anything else can go in a Layer with a "
        "backward of its own"
    )
