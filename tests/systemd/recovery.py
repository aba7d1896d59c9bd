"""Times an installed service from a kill until the PLC accepts a verdict for a jet. It needs root.

python -m tests.systemd.recovery [PRESET]...
"""

import contextlib
import ctypes
import signal
import statistics
import sys

from tests.lines import POINT
from tests.systemd.plant import Plant, installation

KILLS = 5


def join_network(rig):
    """So that a PLC on Modbus TCP listens on the rig's loopback."""
    with rig.path("/proc/1/ns/net").open() as network:
        assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0


def measure(rig, outside, line):
    with contextlib.closing(Plant(rig, line, outside, line)) as plant:
        plant.start()
        plant.sorts()
        times = [plant.struck(signal.SIGKILL) for _ in range(KILLS)]
        hang_s = plant.struck(signal.SIGSTOP)
        plant.judged()
    kills = f"median {statistics.median(times):.1f} s, at most {max(times):.1f} s"
    print(f"{line}: after {KILLS} kills, {kills}; after a hang, {hang_s:.1f} s", flush=True)


if __name__ == "__main__":
    with installation() as (rig, outside):
        join_network(rig)
        for line in sys.argv[1:] or [POINT]:
            measure(rig, outside, line)
