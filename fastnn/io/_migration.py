"""Brings what earlier releases stored up to date.

Nothing but this and the `_migration_*.py` beside it know about their formats.
"""

from __future__ import annotations

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import numpy as np

Description = dict[str, Any]


# Pickles name the module of each class. These classes have moved; `fastnn/__init__.py` sends
# look-ups in their old modules here.
_MOVED = {
    "Column": "fastnn.io._migration_tables:StoredColumn",
    "DivergenceError": "fastnn._train.trainer:DivergenceError",
    "Ensemble": "fastnn.io._migration_ensembles:StoredEnsemble",
    "Member": "fastnn.io._migration_ensembles:StoredMember",
    "NumberEncoder": "fastnn.io._migration_ensembles:StoredNumberEncoder",
    "Parameter": "fastnn.layers.parameter:Parameter",
    "Progress": "fastnn._train.store:Progress",
    "Snapshot": "fastnn._train.store:Snapshot",
    "TableEncoder": "fastnn.io._migration_ensembles:StoredTableEncoder",
}


def moved_class(name: str) -> type:
    if name not in _MOVED:
        raise AttributeError(name)
    return resolve_name(_MOVED[name])


def upgraded(description: Description, read_array: Callable[[str], np.ndarray]) -> Description:
    """The description in the present format."""
    if description["format_version"] == 1:
        description = _from_version_1(description, read_array)
    return description


def upgraded_estimator(state: dict[str, Any], is_regressor: bool) -> dict[str, Any]:
    """The attributes of a pickled tabular estimator, with those that fastnn 0.1 lacked."""
    added: dict[str, Any] = {"n_jobs": None}
    if is_regressor:
        added |= {"loss": "squared_error", "quantile": None}
    if "_mean" in state:
        added |= {"_target_names": None, "_lowest": -np.inf}
    return added | state


def _from_version_1(old: Description, read_array: Callable[[str], np.ndarray]) -> Description:
    new: Description = dict(old, input_names=None, output_names=None, averages=[])
    if progress := old["progress"]:
        # It did not count the steps that a layer sat out. Moments of zero show that it was all.
        unmoved = [
            name
            for name in (_frozen_parameters(old["layers"], "layers") if old["moments"] else ())
            if not read_array(f"moments.0.{name}").any()
        ]
        missed = dict.fromkeys(unmoved, progress["moment_steps"])
        new["progress"] = progress | {"schedule_start": 0, "missed": missed}
    return new


def _frozen_parameters(entries: list[Description], prefix: str) -> list[str]:
    names = []
    for position, entry in enumerate(entries):
        place, settings = f"{prefix}.{position}", entry["settings"]
        if not settings["trainable"]:
            weights = ["W", "b"][: 1 + bool(settings["bias"])] if "bias" in settings else []
            learned = ["gamma", "beta"] if "eps" in settings else entry.get("parameters", weights)
            names += [f"{place}.{name}" for name in learned]
        for number, branch in enumerate(entry.get("branches", ())):
            names += _frozen_parameters(branch, f"{place}.branches.{number}")
    return names
