"""The MQTT process. It gives way to the line's own."""

import os

NICE = 10
CRASH_PAUSE_S = 5.0  # a fault that recurs must not keep the control process starting workers

if __name__ == "__main__":
    os.nice(max(NICE - os.nice(0), 0))  # first: the imports take a core for a while

    import asyncio
    import logging

    from sorter.config.worker_end import ControlGoneError, WorkerEnd, work
    from sorter.daemon.mqtt.bridge import Bridge
    from sorter.daemon.mqtt.orders import MqttSetup

    async def _run(end: WorkerEnd, setup: MqttSetup) -> None:
        try:
            await Bridge(end, setup).run()
        except ExceptionGroup as errors:
            if not errors.subgroup(ControlGoneError):
                await asyncio.sleep(CRASH_PAUSE_S)
            end.fail(errors.exceptions[0])  # here, as a thread stuck on the disk would never end

    logging.disable()  # the libraries would log each failed attempt; the alarm says it once
    work(MqttSetup, lambda end, setup: asyncio.run(_run(end, setup)))
