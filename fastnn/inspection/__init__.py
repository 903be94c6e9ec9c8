"""Looking inside a model: traces, summaries, gradient checks and activations over training."""

from ._gradient_check import check_gradients
from ._gradient_report import GradientCheck, GradientReport
from ._monitor import ActivationMonitor
from ._summary import LayerSummary, Summary
from ._trace import LayerTrace, Trace

__all__ = [
    "ActivationMonitor",
    "GradientCheck",
    "GradientReport",
    "LayerSummary",
    "LayerTrace",
    "Summary",
    "Trace",
    "check_gradients",
]
