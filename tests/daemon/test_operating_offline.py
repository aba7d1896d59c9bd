import asyncio

from sorter.core.line import AlarmLimits
from sorter.core.modes import Wish
from sorter.core.record import AlarmRecord
from sorter.daemon.operating import Operating
from sorter.daemon.state import State
from tests.core.rig import Rig
from tests.core.test_plant_alarms import fail


def test_feeder_stopped_by_a_run_of_failsafes_stays_so_in_the_next_run(tmp_path_factory):
    rig, state = Rig(alarms=AlarmLimits(failsafe_stop=2)), State(tmp_path_factory.mktemp("s"))
    fail(rig, 2)

    async def run():
        Operating(rig.core, state, rig.tell, print).note(rig.of(AlarmRecord)[-1])
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(run())
    assert state.wish() is Wish.STOP
