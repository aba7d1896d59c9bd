"""Training, export and evaluation of models."""

import sorter  # noqa: F401  # before onnxruntime, whose reports it turns off
