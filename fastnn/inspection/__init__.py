"""Looking inside a model: traces, summaries, gradient checks and activations over training."""

from ._gradient_check import check_gradients
from ._gradient_report import GradientCheck, GradientReport
from ._layer_trace import LayerTrace
from ._monitor import ActivationMonitor
from ._nodes import Node, Nodes
from ._summary import LayerSummary, Summary
from ._trace import Trace

__all__ = [
    "ActivationMonitor",
    "GradientCheck",
    "GradientReport",
    "LayerSummary",
    "LayerTrace",
    "Node",
    "Nodes",
    "Summary",
    "Trace",
    "check_gradients",
]
