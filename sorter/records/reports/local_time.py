"""Times as the plant reads and types them: by this computer's time zone."""

from datetime import date, datetime, time, timedelta

from sorter.core.errors import BadInputError, mistake
from sorter.core.units import SECOND

_DAYS_AGO = {"today": 0, "yesterday": 1}
_YEARS = range(1971, 2262)  # what nanoseconds since 1970 can hold, in any zone


def local(time_ns: int) -> datetime:
    return datetime.fromtimestamp(time_ns // SECOND).replace(microsecond=time_ns % SECOND // 1000)


def ns_of(moment: datetime) -> int:
    """Of an hour that the clocks go through twice, the first, unless `moment` has an offset."""
    return int(moment.replace(microsecond=0).timestamp()) * SECOND + moment.microsecond * 1000


def iso(time_ns: int, to: str = "seconds") -> str:
    return local(time_ns).astimezone().isoformat(timespec=to)


def worded(time_ns: int) -> str:
    return local(time_ns).isoformat(" ", "seconds" if time_ns % (60 * SECOND) else "minutes")


def day_of(key: str, text: str, now_ns: int) -> date:
    if day := _day(text, now_ns):
        return day
    allowed = "must be a date such as 2026-03-14, today or yesterday"
    raise BadInputError(mistake("period", key, text, allowed))


def moment_of(key: str, text: str, now_ns: int, day_ends: bool = False) -> int:
    """A date alone means its start, or its end. A time alone is today's."""
    if day := _day(text, now_ns):
        return ns_of(datetime.combine(day + timedelta(day_ends), time()))
    first, _, rest = text.strip().partition(" ")
    if ":" in first[:3]:
        first, rest = "today", text
    try:
        day = _day(first, now_ns)
        clock = rest.strip().zfill(5) if ":" in rest else "?"
        moment = datetime.fromisoformat(f"{day}T{clock}" if day else text.strip())
        if moment.year in _YEARS:
            return ns_of(moment)
    except ValueError:
        pass
    allowed = 'must be like 2026-03-14, "2026-03-14 06:30", 06:30, today or "yesterday 22:00"'
    raise BadInputError(mistake("period", key, text, allowed))


def _day(text: str, now_ns: int) -> date | None:
    text = text.strip().lower()
    if text in _DAYS_AGO:
        return local(now_ns).date() - timedelta(_DAYS_AGO[text])
    try:
        day = date.fromisoformat(text)
    except ValueError:
        return None
    return day if day.year in _YEARS else None
