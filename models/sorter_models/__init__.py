"""Training, export and evaluation of models."""

import os

import sorter  # noqa: F401  # before onnxruntime, whose reports it turns off

# Read as torch loads. Its threads would else spin as they wait for each other, and one busy core
# then makes a small network's step twenty times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
