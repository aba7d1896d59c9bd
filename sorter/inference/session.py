"""Hands a model's bytes to onnxruntime, and leaves it no way to anything else."""

import contextlib
import importlib
import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from sorter.core.errors import BadInputError
from sorter.inference.batches import Batches
from sorter.inference.confinement import bounded, cause_of
from sorter.inference.model_file import NOT_ONNX

CPU, CUDA, TENSOR_RT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
_AS_FLOAT32 = "if it takes float64, export it again from X.astype(np.float32); onnxruntime says: "
_SETTINGS = {
    "session.intra_op.allow_spinning": "0",
    # Or four bytes of the file could choose onnxruntime's own format, which nothing here checks.
    "session.load_model_format": "ONNX",
    # No folder at all. By default, weights are looked for in the working one.
    "session.model_external_initializers_file_folder_path": os.devnull,
}


class Gpu(Struct, frozen=True):
    """A way to run a model on one."""

    provider: str = CUDA
    fp16: bool = False
    batch: int = 0  # the most items at once; with 0, one at a time and of any shape
    engines: str = ""  # a folder for those that TensorRT builds

    def __str__(self) -> str:
        batches = f", in batches of up to {self.batch}" * bool(self.batch)
        name = self.provider.removesuffix("ExecutionProvider")
        return f"{name}, {'fp16' if self.fp16 else 'fp32'}{batches}"


def has_cuda() -> bool:
    """Whether this onnxruntime is built for it."""
    import onnxruntime as ort  # here, so that the control process does without it

    return CUDA in ort.get_available_providers()


def open_session(path: Path, content: bytes, gpu: Gpu | None) -> Any:
    if gpu is None:
        return _opened(path, content, [])
    if gpu.provider != CPU:
        _prepare_cuda(path, content)
    preferred: list[Any] = [gpu.provider]
    if gpu.provider == TENSOR_RT:
        preferred = [(TENSOR_RT, _tensor_rt(gpu)), CUDA]
    elif gpu.fp16:
        from sorter.inference.half import halved  # onnx comes with an extra

        content = halved(content)
    session = _opened(path, content, preferred)
    if gpu.provider not in session.get_providers():  # it falls back without a word
        raise BadInputError(
            f"{path}: inference.gpu asks for a GPU, but the model would run on the CPU. Check "
            "the driver with nvidia-smi, and that CUDA and cuDNN suit this onnxruntime-gpu"
            if gpu.provider == CUDA
            else "its libraries do not suit this onnxruntime-gpu"
        )
    device = "cpu" if gpu.provider == CPU else "cuda"
    return Batches(session, device, gpu.batch) if gpu.batch else session


def _prepare_cuda(path: Path, content: bytes) -> None:
    import onnxruntime as ort

    if not has_cuda():
        raise BadInputError(
            f"{path}: inference.gpu asks for a GPU, but this onnxruntime has no CUDA. Uninstall "
            "both onnxruntime and onnxruntime-gpu, then install onnxruntime-gpu alone; "
            "on a line's PC: sudo deploy/install.sh --gpu"
        )
    try:
        with bounded(path):  # shows that the constants fit, which no cap on CUDA could
            _opened(path, content, [])
    except BadInputError as error:
        if "NOT_IMPLEMENTED" not in str(error):  # an operator that only CUDA may have
            raise
    ort.preload_dlls()  # CUDA and cuDNN from their wheels, where the loader would not look


def _tensor_rt(gpu: Gpu) -> dict[str, Any]:
    with contextlib.suppress(ImportError):
        importlib.import_module("tensorrt_libs")  # its wheel loads them so; else they are the PC's
    # Its normalisation's squares would overflow fp16. An empty path is refused, even if unused.
    kept = {"trt_engine_cache_enable": True, "trt_engine_cache_path": gpu.engines}
    options = {"trt_fp16_enable": gpu.fp16, "trt_layer_norm_fp32_fallback": True}
    return options | (kept if gpu.engines else {})


def _opened(path: Path, content: bytes, preferred: list[Any]) -> Any:
    import onnxruntime as ort

    os.environ.pop("ORT_LOAD_CONFIG_FROM_MODEL", None)  # or its metadata would choose the options
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    for key, value in _SETTINGS.items():
        options.add_session_config_entry(key, value)
    try:
        providers = preferred if CPU in preferred else [*preferred, CPU]
        # With nothing to fall back from, it would only print the error and try the same again.
        session = ort.InferenceSession(content, options, providers, enable_fallback=bool(preferred))
    except Exception as error:
        doubles = any(word in str(error) for word in ("tensor(double)", "SVMRegressor"))
        why = _AS_FLOAT32 * doubles + cause_of(error)
        raise BadInputError(f"{path}: {NOT_ONNX}: {why}") from None
    session.disable_fallback()
    session._model_bytes = None  # it keeps the whole file, only to fall back with
    return session
