"""Measure bias and variance, validate, and choose hyper-parameters.

Everything here works with fastnn's estimators and with any other scikit-learn estimator.
"""

from ._bias_variance import bias_variance, bias_variance_curve
from ._curves import (
    CrossValidation,
    LearningCurve,
    ValidationCurve,
    cross_validate,
    learning_curve,
    validation_curve,
)
from ._decomposition import BiasVariance, TradeOff
from ._diagnose import Diagnosis, diagnose
from ._ridge import ridge_bias_variance
from ._space import EdgeWarning, LogRange, Range
from ._split import ThreeWaySplit, split
from ._tune import Search, tune

__all__ = [
    "BiasVariance",
    "CrossValidation",
    "Diagnosis",
    "EdgeWarning",
    "LearningCurve",
    "LogRange",
    "Range",
    "Search",
    "ThreeWaySplit",
    "TradeOff",
    "ValidationCurve",
    "bias_variance",
    "bias_variance_curve",
    "cross_validate",
    "diagnose",
    "learning_curve",
    "ridge_bias_variance",
    "split",
    "tune",
    "validation_curve",
]
