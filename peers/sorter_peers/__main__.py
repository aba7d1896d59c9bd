"""python -m sorter_peers NAME JOB PORT: takes a turn for each line of its input.

It answers a turn's settings once it is warm, starts at the next line, and answers with what it
measured.
"""

import importlib
import json
import os
import sys
from functools import cache

import cv2
import numpy as np
from pymodbus.client import ModbusTcpClient

from sorter_peers.turns import Job, Reel, Step, one_by_one

PEERS = {  # the module with the step, and its maker
    "bare": ("script", "bare"),
    "script": ("script", "whole_frame"),
    "tuned": ("script", "tuned"),
    "pipeline": ("script", "whole_frame"),
    "plum": ("papers", "plum"),
    "coal": ("papers", "coal"),
    "ours": ("ours", "without_daemon"),
}
WARMING = 2


def main(name: str, job: Job, port: int) -> None:
    told = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # a library may print
    module, maker = PEERS[name]
    frames, loop = np.load(job.frames, mmap_mode="r"), one_by_one
    if name == "pipeline":
        from sorter_peers.pipeline import piped as loop
    plc = ModbusTcpClient("127.0.0.1", port=port)

    @cache
    def step_on(threads: int) -> Step:
        step: Step = getattr(importlib.import_module(f"sorter_peers.{module}"), maker)(job, threads)
        return step

    def write(verdict: int) -> None:
        if name not in ("bare", "ours") and plc.write_registers(0, [verdict]).isError():
            raise OSError("the PLC refused a write")

    for line in sys.stdin:
        turn = json.loads(line)
        cv2.setNumThreads(turn["threads"])
        step = step_on(turn["threads"])
        for frame in frames[:WARMING]:
            write(step(frame))
        print("warm", file=told)
        sys.stdin.readline()
        reel = Reel(frames, turn["per_s"], turn["seconds"])
        loop(reel, step, write)
        print(json.dumps(reel.measured()), file=told)


if __name__ == "__main__":
    main(sys.argv[1], Job(**json.loads(sys.argv[2])), int(sys.argv[3]))
