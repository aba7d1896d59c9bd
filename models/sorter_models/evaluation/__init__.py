"""Scores a model and reports on it. Needs no library beyond the plain install."""

from sorter_models.evaluation.report import evaluate

__all__ = ["evaluate"]
