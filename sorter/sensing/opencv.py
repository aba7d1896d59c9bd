"""OpenCV, imported at its first use, so that a process that sees no picture does not hold it.

One that does see pictures must use it before its first item, which would otherwise wait.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["cv2"]


class _Deferred:
    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(importlib.import_module("cv2"), name))
        return found


if TYPE_CHECKING:
    import cv2
else:
    cv2 = _Deferred()
