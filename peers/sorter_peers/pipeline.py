"""Roboflow's InferencePipeline, with a reel as its camera. It runs in a venv of its own."""

from typing import Any

from streamvision.camera.entities import SourceProperties, VideoFrameProducer
from streamvision.camera.video_source import BufferConsumptionStrategy, BufferFillingStrategy
from streamvision.stream.pipeline import InferencePipeline

from sorter_peers.turns import Pixels, Reel, Step, Write


class _Camera(VideoFrameProducer):  # type: ignore[misc]
    def __init__(self, reel: Reel) -> None:
        self._reel, self._open = reel, True
        self._frame: Pixels | None = None

    def grab(self) -> bool:
        self._frame = self._reel.next()
        return self._frame is not None

    def retrieve(self) -> tuple[bool, Pixels | None]:
        return self._frame is not None, self._frame

    def release(self) -> None:
        self._open = False

    def isOpened(self) -> bool:
        return self._open

    def discover_source_properties(self) -> Any:
        _, height, width = self._reel.frames.shape
        return SourceProperties(width, height, -1, is_file=False, fps=60, is_reconnectable=False)


def piped(reel: Reel, step: Step, write: Write) -> None:
    """It is told to drop no frame, as a sorter must not."""

    def sink(verdict: int, frame: object) -> None:
        reel.judged(verdict)
        write(verdict)

    pipeline = InferencePipeline.init_with_custom_logic(
        video_reference=lambda: _Camera(reel),
        on_video_frame=lambda frames: [step(each.image) for each in frames],
        on_prediction=sink,
        source_buffer_filling_strategy=BufferFillingStrategy.WAIT,
        source_buffer_consumption_strategy=BufferConsumptionStrategy.LAZY,
    )
    pipeline.start()
    pipeline.join()
