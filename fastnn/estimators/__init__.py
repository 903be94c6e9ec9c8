"""Estimators that work wherever scikit-learn's do."""

from .mlp import MLPClassifier, MLPRegressor
from .tabular import TabularClassifier, TabularRegressor

__all__ = ["MLPClassifier", "MLPRegressor", "TabularClassifier", "TabularRegressor"]
