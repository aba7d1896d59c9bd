"""Passes a report from its process to a visitor, a piece at a time, for as long as they stay."""

import asyncio
import json
from subprocess import Popen
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sorter.core.errors import BadInputError
from sorter.screen import jobs
from sorter.screen.place import Place

MOST_REPORTS, MOST_LISTS = 3, 1  # at once; a list of items may take minutes
BEGIN_WITHIN_S = 120.0  # the journal's log grows until then
READ_WITHIN_S = 60.0
PIECE_BYTES = 1 << 16
CSV = "text/csv; charset=utf-8"
# A page is not called one, so that no copy of it in a browser is ever shown in our origin.
TYPES = {"html": "application/octet-stream", "json": "application/json", "csv": CSV, "items": CSV}


class Turns:
    def __init__(self, place: Place) -> None:
        self.reports, self.lists = asyncio.Semaphore(MOST_REPORTS), asyncio.Semaphore(MOST_LISTS)


class Delivery(Response):
    def __init__(self, here: Place, form: str, chosen: dict[str, object]) -> None:
        super().__init__(media_type=TYPES[form])
        del self.headers["content-length"]
        turns = here.part(Turns)
        self._turn = turns.lists if form == "items" else turns.reports
        self._arguments = here.state, json.dumps(chosen | {"form": form})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._turn.locked():
            raise HTTPException(429, "Other reports are being made. Try again soon.")
        async with self._turn, jobs.output_of("sorter.screen.report_job", *self._arguments) as job:
            tasks = [asyncio.create_task(each) for each in (self._pass(*job, send), _gone(receive))]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _pass(self, output: asyncio.StreamReader, process: Popen[bytes], send: Send) -> None:
        name = quote(await _name(output), safe="")
        self.headers["content-disposition"] = f"attachment; filename*=utf-8''{name}"
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        while piece := await output.read(PIECE_BYTES):
            try:
                async with asyncio.timeout(READ_WITHIN_S):
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
            except TimeoutError:
                return
        # Without its last word the connection is broken off, so no part passes for the whole.
        if await jobs.exit_status(process) == 0:
            await send({"type": "http.response.body"})


async def _name(output: asyncio.StreamReader) -> str:
    try:
        line = await asyncio.wait_for(output.readline(), BEGIN_WITHIN_S)
    except TimeoutError:
        raise HTTPException(504, "The PC is too busy to make this report now.") from None
    if not line:
        raise HTTPException(500, "The report could not be made. Tell the engineer.")
    if "error" in (said := json.loads(line)):
        raise BadInputError(said["error"])
    return str(said["name"])


async def _gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
