"""Reads what a line has stored as its next start will, and changes none of it."""

from sorter.config import plugins
from sorter.core.errors import BadInputError
from sorter.daemon.mqtt import cursor
from sorter.daemon.setup import Setup
from sorter.daemon.state import read_wish
from sorter.devices import reference_file
from sorter.devices.device import DeviceError
from sorter.records import kept, queries
from sorter.records.lots import Lots
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.records.tallies import summaries
from sorter.sensing.references import RefusedError

NEWEST_ITEMS = 1000


def require_readable(setup: Setup) -> None:
    state = setup.state
    read_wish(state)
    if (state / FILE_NAME).exists():
        with reading(state / FILE_NAME) as database:
            queries.last_run(database)
            queries.product_in_force(database)
            summaries(database, [lot.id for lot in Lots(database).open])
            list(select(database, "ORDER BY place DESC LIMIT ?", (NEWEST_ITEMS,)))
    kept.find_kept(state, 0, 0, 0)
    if setup.station.mqtt:
        cursor.read(state / cursor.FILE_NAME)
    for spec in setup.devices:
        try:
            reference_file.load(reference_file.path_of(spec.state, spec.name))
            plugins.load("devices", spec.driver).require_readable_state(spec)
        except (RefusedError, DeviceError) as error:
            raise BadInputError(str(error)) from None
