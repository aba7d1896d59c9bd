"""Figures as people read them."""

_MOST_CHARACTERS = 120


def percent(share: object, digits: int = 1) -> str:
    if not isinstance(share, int | float):
        return "n/a"
    # One mistake in thousands is not to read as none.
    least = 0.01 / 10**digits
    return f"{min(max(share, least), 1 - least) if 0 < share < 1 else share:.{digits}%}"


def number(value: object, digits: int = 3) -> str:
    if not isinstance(value, int | float):
        return "n/a"
    return f"{float(f'{value:.{digits}g}') + 0:.10g}"


def name(text: object) -> str:
    whole = str(text)
    half = _MOST_CHARACTERS // 2
    return whole if len(whole) <= _MOST_CHARACTERS else f"{whole[:half]}…{whole[-half:]}"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s" if seconds >= 0.1 or not seconds else "under 0.1 s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest:02} s"
    return f"{minutes // 60:,} h {minutes % 60:02} min"


def clock(iso: str | None) -> str:
    """Without the zone, which a report states once."""
    return iso[: 23 if "." in iso else 19].replace("T", " ") if iso else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
