"""Run in the daemon's place: does what drivers do, and tries what the unit should forbid."""

import ctypes
import errno
import mmap
import multiprocessing
import os
import socket
import sys
from pathlib import Path

from pypylon import pylon


def refused(action):
    try:
        action()
    except OSError as error:
        return error.errno in (errno.EPERM, errno.EACCES, errno.EROFS)
    return False


for node in sys.argv[1:]:
    os.close(os.open(node, os.O_RDWR))

# USB: libusb watches for devices through netlink, and reads about them in /sys.
socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15).bind((0, 1))
assert [*Path("/sys/class/net").iterdir()]
# GigE: a socket that may broadcast, and the list of interfaces.
socket.socket(type=socket.SOCK_DGRAM).setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
assert socket.if_nameindex()
# GPU: memory that is written and then run, memory that is pinned, and the kernel's settings.
mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
assert ctypes.CDLL(None).mlock(ctypes.create_string_buffer(8), 8) == 0
assert Path("/proc/sys/vm/mmap_min_addr").read_text()
Path(os.environ["CUDA_CACHE_PATH"]).mkdir()
# Vendors' libraries share named semaphores.
multiprocessing.get_context("spawn").Lock()

# A sender of spectra that runs as another user.
socket.socket(socket.AF_UNIX).bind("/var/lib/sorter-senders/confined")

os.environ["PYLON_CAMEMU"] = "1"
layer = pylon.TlFactory.GetInstance().CreateTl("BaslerCamEmu")
camera = pylon.InstantCamera(layer.CreateFirstDevice())
assert camera.GrabOne(30_000).GrabSucceeded()
camera.Close()

assert refused(Path("/srv/open-to-all/file").touch)
assert refused(lambda: os.listdir("/home"))  # noqa: PTH208
assert refused(lambda: os.chown(os.environ["STATE_DIRECTORY"], -1, -1))
