"""Assembles the page and the API, and words every failure the same way."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from sorter.core.errors import BadInputError, NotRunningError, UnansweredError
from sorter.screen.catalogue import ROUTERS, listed
from sorter.screen.guard import Guard
from sorter.screen.place import Place, Viewing

STATIC = Path(__file__).with_name("static")
STATUS: dict[type, int] = {NotRunningError: 503, UnansweredError: 504}


@cache
def words_of(language: str) -> dict[str, str]:
    files = sorted((STATIC / "words" / language).glob("*.json"))
    return {key: text for file in files for key, text in json.loads(file.read_bytes()).items()}


def make_app(place: Place, names: Iterable[str] = ()) -> ASGIApp:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watching = asyncio.create_task(place.hub.run())
        yield
        watching.cancel()
        for close in place.closing:
            close()

    # The usual pages of documentation would load scripts from the internet.
    app = FastAPI(title="sorter", version=version("sorter"), lifespan=lifespan, openapi_url=None)
    app.state.place = place
    for router in ROUTERS:
        app.include_router(router)
    for kind in BadInputError, HTTPException, RequestValidationError, OSError, UnicodeError:
        app.add_exception_handler(kind, _failure)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/words/{language}", include_in_schema=False)
    async def words(language: Literal["en", "zh"]) -> dict[str, str]:
        return words_of("en") | words_of(language)

    @app.get("/api/openapi.json", include_in_schema=False)
    def described(who: Viewing) -> Response:
        schema = app.openapi()
        for method, path, right, _ in listed():
            schema["paths"][path][method.lower()]["x-right"] = right
        return Response(json.dumps(schema), media_type="application/json")

    app.mount("/static", StaticFiles(directory=STATIC))
    return Guard(app, names)


async def _failure(request: Request, error: Exception) -> Response:
    status, why = STATUS.get(type(error), 500 if isinstance(error, OSError) else 400), str(error)
    if isinstance(error, HTTPException):
        status, why = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):  # without the value, which may be a password
        why = "\n".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:20])
    state = request.app.state.place.state  # where it lies is of no use at a panel
    why = why.replace(f"{state}: ", "").replace(f"{state}/", "").removesuffix(" there")
    return Response(json.dumps({"error": why}), status, media_type="application/json")
