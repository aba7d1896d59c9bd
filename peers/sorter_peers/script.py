"""The script that an engineer would write with OpenCV and onnxruntime, and the bare model."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import onnxruntime

from sorter_peers.turns import Job, Pixels, Step

COARSE = 8


def bare(job: Job, threads: int) -> Step:
    side, judge = _model(job, threads)
    photo = np.full((side, side, 3), 128, np.uint8)
    return lambda frame: judge(photo)


def whole_frame(job: Job, threads: int) -> Step:
    side, judge = _model(job, threads)
    return lambda frame: judge(cropped(frame, job, side))


def cropped(frame: Pixels, job: Job, side: int) -> Pixels:
    rgb = demosaiced(frame)
    x, y, width, height = middle_box(not_belt(rgb, job))
    return cv2.resize(rgb[y : y + height, x : x + width], (side, side))


def tuned(job: Job, threads: int) -> Step:
    """With sorter's own trick: it searches a coarse copy, and demosaics only the item."""
    side, judge = _model(job, threads)

    def step(frame: Pixels) -> int:
        cells = [frame[y::COARSE, x::COARSE] for y, x in ((0, 0), (0, 1), (1, 1))]
        x, y, width, height = (COARSE * n for n in middle_box(not_belt(cv2.merge(cells), job)))
        return judge(cv2.resize(demosaiced(frame[y : y + height, x : x + width]), (side, side)))

    return step


def demosaiced(raw: Pixels) -> Pixels:
    return cv2.cvtColor(raw, cv2.COLOR_BayerRGGB2RGB)


def middle_box(mask: Pixels) -> Sequence[int]:
    """Of the large objects, the one that the camera was triggered for."""
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = [box for box in map(cv2.boundingRect, outlines) if box[2] * box[3] > mask.size / 100]
    return min(boxes, key=lambda box: abs(2 * box[1] + box[3] - len(mask)))


def not_belt(rgb: Pixels, job: Job) -> Pixels:
    belt, contrast = np.array(job.view["belt_rgb"], float), job.view["contrast"]
    mask = cv2.inRange(rgb, belt - contrast, belt + contrast)
    return cv2.bitwise_not(mask, mask)


def _model(job: Job, threads: int) -> tuple[int, Callable[[Pixels], int]]:
    """The side of its picture, and what runs it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(job.model, options, ["CPUExecutionProvider"])

    def judge(photo: Pixels) -> int:
        outputs: Any = session.run(None, {"photo": photo[None]})
        return int(outputs[0].argmax())

    return session.get_inputs()[0].shape[1], judge
