"""The commands that list what is attached, find the PLC and measure the link."""

import json
import sys
from typing import Annotated

import typer

from sorter.cli.changes import Yes, offer
from sorter.cli.doctor import report_findings
from sorter.cli.line import Config, StateFolder
from sorter.cli.options import AsJson

app = typer.Typer()

AnyConfig = Annotated[
    str | None, typer.Argument(metavar="CONFIG", help="A station file, or the name of a preset.")
]


@app.command()
def devices(config: AnyConfig = None, state: StateFolder = None, as_json: AsJson = False) -> None:
    """List the cameras and spectrometers that each driver finds, and the serial ports."""
    from sorter.commissioning.attached import attached
    from sorter.commissioning.site import Site

    if site := Site(config, state) if config else None:
        site.claim()
    report = attached(site)
    if as_json:
        print(json.dumps(report, indent=2))
        return
    ports = {"serial": {"devices": report["serial_ports"]}}
    for name, found in (report["drivers"] | ports).items():
        lines = [
            ", ".join(f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in d.items())
            for d in found["devices"]
        ]
        lines += [found[key] for key in ("cause", "remedy") if key in found]
        print(f"{name:11} " + f"\n{'':12}".join(lines or ["none found"]))


@app.command()
def find_plc(
    config: AnyConfig = None,
    port: Annotated[
        str | None, typer.Option(metavar="PATH", help="Search here, in place of plc.port.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Try only the usual addresses.")] = False,
    yes: Yes = False,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Find the PLC's baud rate, parity and address by reading alone, and offer to write them."""
    from sorter.commissioning.find_plc import find, plc_of
    from sorter.commissioning.findings import Finding
    from sorter.commissioning.plc_search import Setting
    from sorter.commissioning.site import Key, Site

    if site := Site(config, state) if config else None:
        site.claim()
    plc = plc_of(site, port)

    def trying(setting: Setting, left: int) -> None:
        if sys.stderr.isatty():
            print(f"{setting.in_words(plc)}; {left} left\033[K", end="\r", file=sys.stderr)

    result = find(site, plc, not quick, trying)
    print("\033[K" * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)
    if isinstance(result, Finding):
        return report_findings([result._replace(state="failed")], as_json)
    found, changes = result.found, dict[Key, object]()
    if site and found:
        changes |= found.changes(plc)
        changes |= {("plc", "port"): plc.port} if plc != site.station.plc else {}
    shown = site.described(changes) if site else []
    if not as_json:
        for each in result.strangers:
            print(f"a device replies at {each.in_words(plc)}, but not as the line's PLC would")
        silent = "no PLC found: check that it is in RUN, its supply, the cable, and wires A and B"
        print("\n".join([f"the PLC is at {found.in_words(plc)}" if found else silent, *shown]))
    backup = None
    if site and changes:
        backup = offer(site.path, lambda: site.write(changes), yes, as_json)
    if as_json:
        others = [each._asdict() for each in result.strangers]
        report = {"found": found and found._asdict(), "others": others, "changes": shown}
        print(json.dumps(report | {"backup": backup}, indent=2))
    elif backup:
        print(f"next: sorter check {config}")
    raise typer.Exit(found is None)


@app.command()
def link(
    config: Config,
    seconds: Annotated[int, typer.Option(min=1, max=3600, help="How long to measure.")] = 10,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Time the link by reading alone, against what `sorter check` assumes."""
    from sorter.commissioning.link_check import examine_link
    from sorter.commissioning.site import Site

    site = Site(config, state)
    site.claim()
    found = examine_link(site, seconds)
    reads = [each.figures(site.station) for each in found.trips]
    for read in () if as_json else reads:
        times = "".join(f"{name} {ms:.1f} ms, " for name, ms in read["round_trip_ms"].items())
        failed = f"{read['failures']} of {read['requests']} failed"
        print(f"{read['read']}: {times}assumed {read['assumed_ms']:.1f} ms; {failed}")
    report_findings(found.findings, as_json, reads=reads)
