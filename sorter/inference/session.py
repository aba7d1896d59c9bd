"""Hands a model's bytes to onnxruntime, and leaves it no way to anything else."""

import os
from pathlib import Path
from typing import Any

from sorter.core.errors import BadInputError
from sorter.inference.confinement import bounded, cause_of
from sorter.inference.model_file import NOT_ONNX

CUDA = "CUDAExecutionProvider"
_AS_FLOAT32 = "if it takes float64, export it again from X.astype(np.float32); onnxruntime says: "
_SETTINGS = {
    "session.intra_op.allow_spinning": "0",
    # Or four bytes of the file could choose onnxruntime's own format, which nothing here checks.
    "session.load_model_format": "ONNX",
    # No folder at all. By default, weights are looked for in the working one.
    "session.model_external_initializers_file_folder_path": os.devnull,
}


def open_session(path: Path, content: bytes, gpu: bool) -> Any:
    import onnxruntime as ort  # here, so that the control process does without it

    if gpu and CUDA not in ort.get_available_providers():
        raise BadInputError(
            f"{path}: inference.gpu asks for a GPU, but this onnxruntime has no CUDA. Uninstall "
            "both onnxruntime and onnxruntime-gpu, then install onnxruntime-gpu alone; "
            "on a line's PC: sudo deploy/install.sh --gpu"
        )
    if not gpu:
        return _opened(path, content, [])
    try:
        with bounded(path):  # shows that the constants fit, which no cap on CUDA could
            _opened(path, content, [])
    except BadInputError as error:
        if "NOT_IMPLEMENTED" not in str(error):  # an operator that only CUDA may have
            raise
    ort.preload_dlls()  # CUDA and cuDNN from their wheels, where the loader would not look
    session = _opened(path, content, [CUDA])
    if CUDA not in session.get_providers():  # it falls back without a word
        raise BadInputError(
            f"{path}: inference.gpu asks for a GPU, but the model would run on the CPU. Check "
            "the driver with nvidia-smi, and that CUDA and cuDNN suit this onnxruntime-gpu"
        )
    return session


def _opened(path: Path, content: bytes, preferred: list[str]) -> Any:
    import onnxruntime as ort

    os.environ.pop("ORT_LOAD_CONFIG_FROM_MODEL", None)  # or its metadata would choose the options
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    for key, value in _SETTINGS.items():
        options.add_session_config_entry(key, value)
    try:
        providers = [*preferred, "CPUExecutionProvider"]
        # With nothing to fall back from, it would only print the error and try the same again.
        session = ort.InferenceSession(content, options, providers, enable_fallback=bool(preferred))
    except Exception as error:
        doubles = any(word in str(error) for word in ("tensor(double)", "SVMRegressor"))
        why = _AS_FLOAT32 * doubles + cause_of(error)
        raise BadInputError(f"{path}: {NOT_ONNX}: {why}") from None
    session.disable_fallback()
    session._model_bytes = None  # it keeps the whole file, only to fall back with
    return session
