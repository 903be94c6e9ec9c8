"""Sets validation rows aside."""

from __future__ import annotations

import heapq
from typing import Any

import numpy as np

from .._checks import below_one
from .._data.dicts import is_dict, with_keys
from .._data.sources import Dataset, DictSource, Source
from .._graph import steps
from ..losses import AnyLoss, BinaryCrossEntropy, CrossEntropy
from .checking import as_dataset, positions_counted, scale_to_mean_one
from .ids import require_exact_ids
from .lengths import inputs_for, outputs_for
from .network import Network


def with_validation(
    data: Dataset, given: tuple | None, split: float | None, loss: AnyLoss, network: Network
) -> tuple[Dataset, Dataset | None]:
    """The training and validation sets that `fit`'s two options ask for."""
    if split and given is not None:
        raise ValueError("give validation_data or validation_split, not both")
    if split:
        seed = steps.stream_seed(network.seed, steps.VALIDATION)
        are_flat = len(network.output_shape) < 2  # a sequence has no one class to stratify by
        counted = positions_counted(loss, data.targets, network.output_shape)
        return split_validation(data, split, loss if are_flat else None, seed, counted)
    if given is None:
        return data, None
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise ValueError("validation_data must be (X, y) or (X, y, sample_weight); y may be None")
    X, y, weights = (*given, None)[:3]
    input_names, output_names = network.names_after(data)
    inputs = inputs_for(network, "X_val", X, input_names)
    outputs = outputs_for(network, inputs.shape, inputs.rows), network.dtype, output_names
    y = _like_training(y, data.targets)
    validation = as_dataset(inputs, y, weights, loss, *outputs, "_val")
    require_exact_ids(network, inputs, validation.targets, loss, inputs.rows, "X_val")
    return data, validation


def _like_training(y: Any, targets: Source | None) -> Any:
    """Otherwise the loss would fail only after the first epoch, and in the user's own line."""
    if isinstance(targets, DictSource):
        return with_keys("y_val", y, targets.parts)
    if (y is None) != (targets is None) or is_dict(y):
        raise ValueError(f"y is {'an array' if targets else None}, so y_val must be that too")
    return y


def _classes(targets: Source | None, rows: int, loss: AnyLoss | None) -> np.ndarray:
    """Each row's class; all rows count as one class where the targets are not classes."""
    classes = np.zeros(rows, np.int32)
    if targets is None:
        return classes
    one_column = targets.shape in ((), (1,))
    if isinstance(loss, CrossEntropy) or (isinstance(loss, BinaryCrossEntropy) and one_column):
        for first, y in targets.chunks():
            labels = np.rint(y.reshape(-1).astype(float)) if one_column else y.argmax(axis=1)
            is_ignored = labels == getattr(loss, "ignore_index", None)
            classes[first : first + len(y)] = np.where(is_ignored, 0, labels)
    return classes


def group_stand_ins(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each group, a row of its rarest class: the one for which the group counts."""
    rarest_first = np.argsort(np.bincount(classes)[classes], kind="stable")
    return rarest_first[np.unique(groups[rarest_first], return_index=True)[1]]


def held_out_mask(classes: np.ndarray, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of random rows, in the classes' proportions. Each class keeps a row for training."""
    sizes = np.bincount(classes)
    spare, exact = np.maximum(sizes - 1, 0), sizes * (wanted / len(classes))
    counts = np.minimum(exact.astype(int), spare)
    # Each row left over goes to the class that is furthest below its share.
    queue = [(counts[k] - exact[k], k) for k in np.flatnonzero(counts < spare).tolist()]
    heapq.heapify(queue)
    for _ in range(min(wanted, spare.sum()) - counts.sum()):
        _, k = heapq.heappop(queue)
        counts[k] += 1
        if counts[k] < spare[k]:
            heapq.heappush(queue, (counts[k] - exact[k], k))

    by_class = np.argsort(classes, kind="stable")
    mask = np.zeros(len(classes), bool)
    for rows, count in zip(np.split(by_class, np.cumsum(sizes)[:-1]), counts, strict=True):
        rng.shuffle(rows)
        mask[rows[:count]] = True
    return mask


def split_validation(
    data: Dataset, fraction: float, loss: AnyLoss | None, seed: int, counted: np.ndarray | None
) -> tuple[Dataset, Dataset]:
    """Training and validation rows: random, stratified for classes, and fixed by the seed."""
    wanted = round(below_one("validation_split", fraction) * data.rows)
    mask = held_out_mask(
        _classes(data.targets, data.rows, loss), wanted, np.random.default_rng(seed)
    )
    subsets = np.flatnonzero(~mask), np.flatnonzero(mask)
    if min(map(len, subsets)) < 2:
        raise ValueError(
            f"validation_split={fraction} of {data.rows} rows leaves {len(subsets[0])} for "
            f"training and {len(subsets[1])} for validation; each needs at least 2"
        )
    if data.weights is not None:
        for subset in subsets:
            scale_to_mean_one(data.weights.array, subset, counted)
    training, validation = (Dataset(data.inputs, data.targets, data.weights, s) for s in subsets)
    return training, validation
