"""What the referee makes of a verdict that the PLC refused, over a link that never fell silent."""

from copy import copy

import pytest
from msgspec.structs import replace

from sorter.core.reasons import Reason
from sorter.core.record import Result
from tests.lines import virtual


@pytest.mark.parametrize(
    ("realtime", "spare_ms", "count"),
    [(True, 2.0, "failsafe"), (True, 400.0, "missorted"), (False, 2.0, "missorted")],
)
def test_only_a_real_pc_at_its_deadline_is_believed(realtime, spare_ms, count):
    def refused(body, record, circumstances):
        own = copy(body)
        own.blown_by = own.aimed_at_by = own.clipped_by = None
        late = {"reason": Reason.VERDICT_LATE, "spare_ms": spare_ms}
        return classify(own, replace(record, result=Result.PASSED, exit="end", **late), [])

    run = virtual("ten-lane", items=10)
    classify = run.referee._classify
    run.referee._classify, run.referee._realtime = refused, realtime
    assert run.run()[count] == 10
