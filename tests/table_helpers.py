"""Schemas of small tables, for the tests of how the tabular estimators read."""

import numpy as np
import pandas as pd

from fastnn.estimators._table import Schema


def fitted(X, categorical=None, y=None, weights=None):
    """Without `y`, the target is noise."""

    def evidence(rows):
        targets = np.random.default_rng(99).normal(size=rows) if y is None else np.asarray(y, float)
        return targets.reshape(rows, -1), np.ones(rows) if weights is None else np.array(weights)

    return Schema(X, categorical, "Model", evidence)


def schema_of(values, name="x", categorical=None, **evidence):
    return fitted(pd.DataFrame({name: values}), categorical, **evidence)


def read(schema, values):
    return schema.read(pd.DataFrame({"x": values}))


def kind_of(values, name="x", **evidence):
    return schema_of(values, name, **evidence).columns[0].kind
