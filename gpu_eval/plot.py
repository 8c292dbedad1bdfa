"""Plots of a result for notebooks and papers. They need matplotlib: `gpu-eval[plot]`.

Each function draws on `ax`, or else on a new figure, and returns the Axes.
"""

from .report.figures.drawing import confusion_matrix, pr, roc, thresholds

__all__ = ["confusion_matrix", "pr", "roc", "thresholds"]
