"""Runs a command, and prints its exit status, seconds, CPU seconds and peak bytes of memory.

It is run as a bare script, since Linux starts a process's peak from the size of its parent.
"""

import os
import sys
import time

if __name__ == "__main__":
    silenced = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    began_s = time.monotonic()
    pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silenced)
    _, status, usage = os.wait4(pid, 0)
    wall_s, cpu_s = time.monotonic() - began_s, usage.ru_utime + usage.ru_stime
    print(os.waitstatus_to_exitcode(status), wall_s, cpu_s, 1024 * usage.ru_maxrss)
