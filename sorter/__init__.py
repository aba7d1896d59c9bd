"""A sorting-line controller."""

import os

# Or onnxruntime, once imported, gives the PC an id and reports its use to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
