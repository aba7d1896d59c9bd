"""The whole of `commission geometry`: each part is measured, shown and written before the next."""

from collections.abc import Sequence
from dataclasses import dataclass

from sorter.commissioning.console import Console, require_free_module
from sorter.commissioning.conversation import PlcError, converse
from sorter.commissioning.editing import is_preset
from sorter.commissioning.geometry.jets import measure_jet
from sorter.commissioning.geometry.lookout import Lookout
from sorter.commissioning.geometry.rig import Person, Result, Rig, UntrustedError
from sorter.commissioning.geometry.stations import measure_stations
from sorter.commissioning.geometry.watching import watching
from sorter.commissioning.site import Key, Site
from sorter.config.limits import impossibilities, slips
from sorter.config.station import StationFile
from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake
from sorter.daemon.links import module_of, pc_inputs_of
from sorter.daemon.pc_inputs import sampling
from sorter.plc.soft_inputs import PcInputs

STATIONS, JETS = "stations", "jets"
MAILBOX = (
    "a mailbox's PLC keeps its own shift register: it reports neither edges nor belt travel, and "
    "places the blasts itself. Measure each station's offset_mm with a tape, and set the jets' "
    "places in the plant's own program"
)


@dataclass
class Course:
    site: Site
    person: Person
    only: Sequence[str] = ()
    lane: int = 1
    one_speed: bool = False
    ask: bool = False
    yes: bool = False
    _pc: PcInputs | None = None

    def run(self) -> bool:
        """Whether every part could be trusted."""
        site, soft = self.site, self.site.station.soft_plc
        self._require_possible()
        site.claim()
        # A daemon with another state folder, or on another PC, holds no lock.
        free = (
            require_free_module(site.line, module_of(soft)) if soft else Console(site.line).listen()
        )
        converse(site.station.plc, free)
        self._pc = pc_inputs_of(soft) if soft else None
        with sampling(site.station, self._pc):
            return self._parts()

    def _parts(self) -> bool:
        site, only = self.site, {*(self.only or (STATIONS, JETS))}
        stations = [name for name in site.station.stations if only & {STATIONS, name}]
        exits = [n for n, jet in enumerate(site.line.jets, 1) if only & {JETS, jet.name}]
        if not self._rig().two_speeds:
            self.person.say(
                "At one speed a lag cannot be told from an offset, and need not be: lead_ms, and "
                "the delay_ms of a device with no clock, stay as they are."
            )
        plc_lost = False
        try:
            trusted = [self._stations(stations)] if stations else []
            return all([*trusted, *map(self._jet, exits)])
        except PlcError:
            plc_lost = True
            raise
        finally:
            every = dict.fromkeys(site.station.stations, 0.0)
            for refusal in impossibilities(site.path, site.station, every):
                self.person.say(f"warning: `sorter check` refuses the line as it is: {refusal}")
            if plc_lost or not converse(site.station.plc, self._rig().put_back()):
                self.person.say("The PLC may hold a trial's geometry, until `sorter run` starts.")

    def _require_possible(self) -> None:
        path, station = self.site.path, self.site.station
        if station.bench:
            raise BadInputError(f"{path}: a bench has no belt, and so no geometry")
        if station.plc.program == "mailbox":
            raise BadInputError(mistake(path, "plc.program", "mailbox", MAILBOX))
        names = [STATIONS, JETS, *station.stations, *station.exit_names[1:]]
        wrong = [mistake(path, "--only", n, one_of(names)) for n in self.only if n not in names]
        if not 1 <= self.lane <= station.lanes:
            wrong.append(mistake(path, "--lane", self.lane, f"must be from 1 to {station.lanes}"))
        # The PLC could not count this belt. Other refusals may be for the very offsets sought.
        wrong += [
            mistake(path, *slip)
            for slip in slips(station, {})
            if slip[0].startswith(("belt.", "soft_plc."))
        ]
        if is_preset(path):
            wrong.append(f"{path}: a preset cannot be changed; try `sorter commission practice`")
        if wrong:
            raise BadInputError(*wrong)

    def _rig(self) -> Rig:
        return Rig(self.site.station, self.person, self.lane - 1, self.one_speed, self._pc)

    def _stations(self, names: list[str]) -> bool:
        site, lane = self.site, self.lane - 1
        specs = [s for s in site.devices.values() if s.station in names and lane in s.lanes]
        lookouts = [Lookout(spec, lane) for spec in specs]
        with watching(lookouts):
            results: dict[str, Result | str] = {x.spec.station: x.failure for x in lookouts}
            try:
                if working := [each for each in lookouts if not each.failure]:
                    results |= converse(site.station.plc, measure_stations(self._rig(), working))
            except UntrustedError as error:
                results = {name: why or str(error) for name, why in results.items()}
        return self._offer({(name, site.key_of(name)): each for name, each in results.items()})

    def _jet(self, exit_: int) -> bool:
        result: Result | str
        try:
            result = converse(self.site.station.plc, measure_jet(self._rig(), exit_, self.ask))
        except UntrustedError as error:
            result = str(error)
        return self._offer({(self.site.line.exit_names[exit_], ("exits", exit_ - 1)): result})

    def _offer(self, results: dict[tuple[str, Key], Result | str]) -> bool:
        site, say, changes = self.site, self.person.say, dict[Key, float]()
        for (name, table), result in results.items():
            if isinstance(result, str):
                say(f"{name}: not measured, and left as it is: {result}.")
                continue
            say(f"{name}: " + "; ".join(result.notes) + ".")
            for key, (value, within) in result.values.items():
                changes[*table, key] = value
                say(f"  {site.described({(*table, key): value})[0]} +/- {max(within, 0.1):.1f}")
        for shared, value in shared_trigger(site.station, changes).items():
            changes[shared] = value
            say(f"  {site.described({shared: value})[0]}, as the PLC has one place to trigger")
        if changes and self._agreed():
            say(f"wrote {site.path}; the file as it was is {site.write(changes).name}")
        return not any(isinstance(result, str) for result in results.values())

    def _agreed(self) -> bool:
        answer = "y" * self.yes
        while answer not in ("y", "yes", "n", "no"):
            self.person.ask("Write it? [y/n]")
            while (typed := self.person.answer(1.0)) is None:
                pass
            answer = typed.strip().lower()
        return answer.startswith("y")


def shared_trigger(station: StationFile, changes: dict[Key, float]) -> dict[Key, float]:
    """The `trigger_mm` with which all cameras that the PLC triggers keep to the first's place."""
    by_plc = {n: camera for n, camera in enumerate(station.cameras) if camera.trigger == "plc"}
    offsets = {n: changes.get(("cameras", n, "offset_mm"), c.offset_mm) for n, c in by_plc.items()}
    if all(offsets[n] == camera.offset_mm for n, camera in by_plc.items()):
        return {}
    first, *others = by_plc
    place_mm = offsets[first] + by_plc[first].trigger_mm
    return {("cameras", n, "trigger_mm"): place_mm - offsets[n] for n in others}
