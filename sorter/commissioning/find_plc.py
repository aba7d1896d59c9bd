"""`sorter commission find-plc`: the search, on the one port or host that was named."""

import asyncio
import contextlib
from collections.abc import Callable

from sorter.commissioning.findings import Finding
from sorter.commissioning.link_check import hindered, lost, probe_of
from sorter.commissioning.link_reads import STATUS, reads
from sorter.commissioning.plc_search import Search, Setting, search
from sorter.commissioning.site import Site
from sorter.config.station import Plc
from sorter.core.errors import BadInputError, mistake


def plc_of(site: Site | None, port: str | None) -> Plc:
    if site is None:
        if not port:
            raise BadInputError("name a station file or --port; `commission devices` lists ports")
        return Plc(link="modbus-rtu", commit_mm=1.0, port=port)
    plc = site.station.plc
    if port and not plc.serial:
        raise BadInputError(mistake(site.path, "plc.link", plc.link, "has no use for --port"))
    return plc.model_copy(update={"port": port}) if port else plc


def find(
    site: Site | None, plc: Plc, thorough: bool, trying: Callable[[Setting, int], None]
) -> Search | Finding:
    """Or why it cannot be done."""
    request = next(iter(reads(site.station, site.line).values())) if site else STATUS
    if hindrance := hindered(site, plc):
        return hindrance

    async def searching() -> Search | Finding:
        with contextlib.closing(probe := probe_of(plc)):
            try:
                return await search(probe, plc, request, thorough, trying, site is None)
            except OSError as error:
                return lost(plc, error, probe)

    return asyncio.run(searching())
