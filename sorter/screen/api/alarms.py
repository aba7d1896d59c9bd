"""Alarms: acknowledging them, and their history; and the log of changes."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from sorter.core.alarms import ALARMS, Alarm
from sorter.core.errors import BadInputError, NotRunningError, UnansweredError
from sorter.records.alarm_history import ACKNOWLEDGE, alarm_history
from sorter.records.change_log import change_log
from sorter.records.summary import END_OF_TIME
from sorter.screen.place import Body, Here, Operating, Viewing

MOST_AT_ONCE = 64

router = APIRouter(prefix="/api")


class Seen(Body):
    alarm: Alarm
    subject: str = ""
    since_ns: Annotated[int, Field(ge=0, le=END_OF_TIME)] | None = None


class Acknowledgement(Body):
    alarms: Annotated[list[Seen], Field(min_length=1, max_length=MOST_AT_ONCE)]


@router.get("/alarms/meanings")
async def meanings(who: Viewing) -> dict[str, Any]:
    """Each alarm's cause and remedy, and whether it stops the feeder."""
    return {alarm: row._asdict() for alarm, row in ALARMS.items()}


@router.post("/alarms/acknowledge")
def acknowledge(body: Acknowledgement, who: Operating, here: Here) -> dict[str, Any]:
    """Acknowledges those `alarms`. One that has gone, or come again after `since_ns`, is `left`."""
    done, left = [], []
    for each in body.model_dump()["alarms"]:
        try:
            here.ask(who, ACKNOWLEDGE, **each)
            done.append(each)
        except (NotRunningError, UnansweredError):
            raise
        except BadInputError as error:
            left.append(each | {"why": str(error)})
    return {"acknowledged": done, "left": left}


@router.get("/alarms/history")
def history(who: Viewing, here: Here, before: str = "") -> dict[str, Any]:
    """The times that alarms stood, newest first. For more, give a page's `next` as `before`."""
    if not here.journal.exists():
        return {"alarms": [], "next": None}
    with here.reading() as database:
        return alarm_history(database, before, (here.hub.status or {}).get("run"))


@router.get("/changes")
def changes(
    who: Viewing, here: Here, before: Annotated[int | None, Query(ge=0, le=END_OF_TIME)] = None
) -> dict[str, Any]:
    """Who did what and when, newest first. For more, give a page's `next` as `before`."""
    if not here.journal.exists():
        return {"changes": [], "next": None}
    with here.reading() as database:
        return change_log(database, before)
