"""Changes the product of a running line between two items: swap, shadow and roll back."""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator, Callable
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from sorter.core.errors import BadInputError
from sorter.daemon.control_socket import Handlers, Request
from sorter.daemon.inference_pool import InferencePool
from sorter.daemon.products import Vetted
from sorter.daemon.recording import ANSWER_WITHIN_S, Recording
from sorter.daemon.setup import Setup
from sorter.daemon.shadow import Shadow
from sorter.daemon.shelf import Choice, Shelf
from sorter.daemon.vetting import Order, vet_apart
from sorter.records.entries import Change, Product

NO_SLOWER = 1.5  # within the noise of timing the same models twice
MOST_TOLD = 300  # of the differences that one swap makes
BUSY = "another change of recipe or model is under way"
STALE = "the recipe was changed meanwhile; look at it again"

log = logging.getLogger("sorter")


class Candidate(Request):
    file: str = ""  # a recipe
    models: list[str] = []  # each FILE or NAME=FILE
    based_on: str = ""  # refuse unless this product is in force


class Based(Request):
    based_on: str = ""


class RollBack(Based):
    to: str = ""  # refuse unless this is the one before


class Forget(Request):
    product: str = ""


def described(product: Product) -> dict[str, Any]:
    models = {name: f"{each.file} {each.digest}" for name, each in product.models.items()}
    plan = product.plan
    return {"name": plan.name, "digest": plan.digest, "id": product.id, "models": models}


def _told(new: Vetted) -> dict[str, Any]:
    told, more = new.changes[:MOST_TOLD], len(new.changes[MOST_TOLD:])
    summary = "; ".join(map(str, told)) + f"; and {more} more" * bool(more)
    return {"changes": to_builtins(told), "summary": summary}


class Changeover:
    def __init__(
        self,
        setup: Setup,
        first: tuple[Vetted, Choice],
        pool: InferencePool,
        shadow: Shadow,
        recording: Recording,
        apply: Callable[[Product], None],
    ) -> None:
        self.current, self._choice = first
        self.ranges_nm: dict[str, tuple[str, float, float]] = {}  # by device, with its station
        self._setup, self._pool, self._shadow = setup, pool, shadow
        self._recording, self._apply = recording, apply
        self._shelf, self._lock = Shelf(setup.state), asyncio.Lock()

    @property
    def handlers(self) -> Handlers:
        return {
            "recipe": (Candidate, self._use),
            "rollback": (RollBack, self._roll_back),
            "recipe-forget": (Forget, self._forget),
            "shadow": (Candidate, self._start_shadow),
            "shadow-stop": (Request, self._stop_shadow),
            "shadow-swap": (Based, self._swap_shadow),
        }

    async def resume_shadow(self) -> None:
        if self._choice.shadow:
            file = str(self._shelf.recipe(self._choice.shadow))
            try:
                await self._start_shadow(Candidate("shadow", "sorter", file))
            except (BadInputError, OSError) as error:
                log.warning("shadow: not resumed: %s", error)
                if not self._lock.locked():
                    self._choice = replace(self._choice, shadow="")
                    with contextlib.suppress(OSError):
                        async with self._lock:
                            await self._remember(self._choice)

    async def put_in_force(self, request: Request, new: Vetted) -> None:
        """For one that needs no checking."""
        async with self._lock:
            await self._swap(request, new, new.after(self._choice))

    async def _use(self, request: Candidate) -> None:
        async with self._changing(request, request.based_on):
            new = await self._vet(request)
            await self._swap(request, new, new.after(self._choice))

    async def _roll_back(self, request: RollBack) -> None:
        async with self._changing(request, request.based_on):
            if not (history := self._choice.history[:-1]):
                raise BadInputError("there is no earlier recipe or model to go back to")
            if request.to not in ("", history[-1]):
                raise BadInputError(STALE)
            file = str(self._shelf.recipe(history[-1]))
            new = await self._vet(Candidate("", file=file), tolerated_ms=math.inf)
            await self._swap(
                request, new, replace(self._choice, history=history).then(history[-1], new.own)
            )

    async def _forget(self, request: Forget) -> None:
        """Its files go at the next start."""
        async with self._changing(request):
            if request.product not in self._choice.kept - {self.current.product.id}:
                raise BadInputError("only a recipe that is kept, and not in force, can be removed")
            await self._remember(self._choice.without(request.product))
            self._note(request, request.product, {})

    async def _swap_shadow(self, request: Based) -> None:
        async with self._changing(request, request.based_on):
            file = str(self._shelf.recipe(self._in_shadow().product.id))
            new = await self._vet(Candidate("", file=file))
            choice = replace(replace(new, tuned=True).after(self._choice), shadow="")
            await self._swap(request, new, choice)
            self._shadow.stop()

    async def _start_shadow(self, request: Candidate) -> None:
        async with self._changing(request, request.based_on):
            new = await self._vet(request)
            await self._remember(replace(self._choice, shadow=new.product.id))
            self._shadow.start(new)
            self._note(request, new.product.id, described(new.product))

    async def _stop_shadow(self, request: Request) -> None:
        async with self._changing(request):
            product = self._in_shadow().product
            self._shadow.stop()
            self._note(request, product.id, {})
            await self._remember(replace(self._choice, shadow=""))

    @contextlib.asynccontextmanager
    async def _changing(self, request: Request, based_on: str = "") -> AsyncIterator[None]:
        if self._lock.locked():
            raise BadInputError(BUSY)
        async with self._lock:
            try:
                if based_on not in ("", self.current.product.id):
                    raise BadInputError(STALE)
                yield
            except (BadInputError, OSError) as error:
                why = {"why": str(error).encode(errors="backslashreplace").decode()[:2000]}
                self._recording.note(Change(request.by, "refused", request.command, why))
                raise
        await self._recording.stored(ANSWER_WITHIN_S)

    async def _vet(self, request: Candidate, tolerated_ms: float = 0.0) -> Vetted:
        """New models alone go into the recipe in force. With nothing, it is the station file's."""
        setup = self._setup
        base = self._shelf.recipe(self.current.product.id) if request.models else setup.own_recipe
        return await vet_apart(
            Order(
                path=str(setup.path),
                station=setup.station.model_dump_json(exclude_unset=True),
                state=str(setup.state),
                recipe=request.file or str(base),
                own=not (request.file or request.models),
                models=request.models,
                first=setup.plan,
                ranges_nm=[*self.ranges_nm.values()],
                tolerated_ms=max(tolerated_ms, NO_SLOWER * self.current.item_ms),
                in_force=self.current.product,
            )
        )

    async def _swap(self, request: Request, new: Vetted, choice: Choice) -> None:
        member = await self._pool.warm(new)
        try:
            await self._remember(choice)  # first, so that a restart cannot undo what was answered
        except BaseException:
            self._pool.dismiss(member)
            raise
        old, self.current = self.current.product, new
        self._pool.adopt(member)
        self._apply(new.product)
        detail = {"from": described(old), "to": described(new.product)} | _told(new)
        self._note(request, new.product.id, detail)
        log.info("recipe: %s (%s)", new.product.plan.name, new.product.id)

    async def _remember(self, choice: Choice) -> None:
        await asyncio.to_thread(self._shelf.choose, choice)
        self._choice = choice

    def _in_shadow(self) -> Vetted:
        if not self._shadow.product:
            raise BadInputError("nothing is running in shadow")
        return self._shadow.product

    def _note(self, request: Request, subject: str, detail: dict[str, Any]) -> None:
        self._recording.note(Change(request.by, request.command, subject, detail))
