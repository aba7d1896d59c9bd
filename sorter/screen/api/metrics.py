"""The metrics, for Prometheus."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse, Response
from starlette.exceptions import HTTPException

from sorter.core.errors import BadInputError
from sorter.screen.place import Here, Viewing

ANSWER_WITHIN_S = 1.5  # each of three answers; Prometheus waits for 10 s

router = APIRouter()


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(who: Viewing, here: Here) -> Response:
    """Prometheus's metrics. With no daemon, `sorter_up` is 0 and the line's are left out."""
    from prometheus_client import CONTENT_TYPE_LATEST

    from sorter.daemon.metrics import exposition, hear

    try:
        heard = hear(lambda command: here.ask(who, command, ANSWER_WITHIN_S))
    except (BadInputError, HTTPException, OSError):  # requests pile up before a frozen daemon
        heard = None
    body = exposition(here.station.name, here.state, heard)
    return Response(body, media_type=CONTENT_TYPE_LATEST)
