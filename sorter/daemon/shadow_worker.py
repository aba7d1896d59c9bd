"""The process that tries a product in shadow, on what the line leaves of the cores."""

import os

if __name__ == "__main__":
    # First: the imports take a core for a while, and only threads that start later inherit it.
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))

    from sorter.config.worker_end import work
    from sorter.daemon.shadow_trial import ShadowSetup, serve

    work(ShadowSetup, serve)
