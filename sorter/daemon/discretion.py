"""Keeps the station file's secrets out of what drivers say, before anything records it."""

from collections.abc import Callable

from msgspec.structs import replace

from sorter.config.station import StationFile
from sorter.config.writing import scrubber_of
from sorter.core import events

WORDS: dict[type, tuple[str, ...]] = {
    events.PartChanged: ("detail",),
    events.LinkChanged: ("detail",),
    events.Gauged: ("why",),
    events.ReferenceState: ("problem", "warning"),
    events.ReferenceTaken: ("why",),
}

Tell = Callable[[events.Event], None]


def discreet(station: StationFile, tell: Tell) -> Tell:
    """Alarms, the journal, the trace, the log, the screen and MQTT all have their words by this."""
    scrub = scrubber_of(station).text

    def told(event: events.Event) -> None:
        if fields := WORDS.get(type(event)):
            event = replace(event, **{name: scrub(getattr(event, name)) for name in fields})
        tell(event)

    return told
