"""The simulator's line, wired to an installed service on the rig, and its referee."""

import contextlib
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from sorter.config.writing import as_toml
from sorter.core.record import ItemRecord
from sorter.core.units import SECOND
from sorter.daemon.asking import ask
from sorter.daemon.places import SOCKET_NAME
from sorter.plc.lane import Lane
from sorter.records.journal import read_records
from sorter.records.schema import FILE_NAME
from sorter.simulator.eras import Copies
from sorter.simulator.realtime import awaits_reference, reference_by_hand
from sorter.simulator.referee import Referee
from sorter.simulator.scenario import prepare
from sorter.simulator.senses import Pictured
from sorter.simulator.stand import SHORT_PATHS, Stand
from sorter.simulator.state_folder import claim
from sorter.simulator.written import Written
from tests.deploy.wheels import wheel_folder
from tests.lines import POINT, edited
from tests.systemd.rig import booted, wait

# Inside the rig.
SOCKETS, STATES, PTYS = "/srv/simulator", "/var/lib/sorter", "/dev/simulator"
FETCH = """
import http.client, sys
screen = http.client.HTTPConnection("127.0.0.1", 8480, timeout=30)
screen.request("GET", sys.argv[1])
answer = screen.getresponse()
print(answer.status, answer.read().decode(errors="replace"))
"""


@contextlib.contextmanager
def installation():
    """A rig with sorter installed, and the folder outside that its plants share with it."""
    with tempfile.TemporaryDirectory(prefix="sorter-", dir=SHORT_PATHS) as folder:
        shared = {SOCKETS: Path(folder, "sockets"), STATES: Path(folder, "states")}
        for each in shared.values():
            each.mkdir()
        with booted(wheels := wheel_folder(), shared=shared | {PTYS: "/dev/pts"}) as rig:
            rig.run("sh", wheels / "deploy/install.sh", "--wheels", wheels, timeout=600)
            yield rig, Path(folder)


def gone(processes):
    return not any(each.is_running() for each in processes)


class Plant:
    def __init__(self, rig, name, outside, line=POINT):
        self.rig, self.name = rig, name
        self.unit, self.screen = f"sorter@{name}.service", f"sorter-screen@{name}.service"
        self.config, self.port = f"/etc/sorter/{name}", f"/dev/ttyUSB-{name}"
        self.state, folder = outside / "states" / name, outside / "sockets" / name
        self._scenario = prepare(edited(outside / name, line), items=10**6)
        claim(self.state, self._scenario.setup)
        self._written = Written(self.state)
        self._copies = Copies(self._scenario.setup, self.state, outside / name / "copies")
        self._stand, self._ended = Stand(self._scenario), threading.Event()
        self.world = self._stand.world
        folder.mkdir()
        with contextlib.ExitStack() as stack:
            self._configure(stack.enter_context(self._stand.running(folder)), folder)
            self._moving = stack.enter_context(ThreadPoolExecutor(1)).submit(self._keep_up)
            stack.callback(self._ended.set)
            self._stack = stack.pop_all()

    def close(self):
        with self._stack:
            self.rig.run("systemctl", "stop", self.unit, self.screen, check=False)

    def plug_in(self):
        self.rig.run("ln", "-s", f"{PTYS}/{self._pty}", self.port)
        self.rig.run("sh", "-c", 'chgrp dialout "$0" && chmod 660 "$0"', self.port)

    def unplug(self):
        self.rig.run("rm", self.port)

    def systemctl(self, *words, **options):
        return self.rig.run("systemctl", *words, self.unit, **options)

    def start(self):
        self.systemctl("start")
        while awaits_reference(status := self.status()):
            reference_by_hand(self.world, self.state / SOCKET_NAME, status)
            time.sleep(0.1)

    def show(self, name):
        return self.rig.show(self.unit, name)

    def status(self):
        return ask(self.state / SOCKET_NAME, "status", 30)

    def processes(self):
        """The control process comes first."""
        return self.rig.processes(self.unit)

    def fetch(self, path):
        """From the screen: the status, and the text."""
        code, _, text = self.rig.run("python3", "-c", FETCH, path).stdout.partition(" ")
        return int(code), text

    def sorts(self, items=10):
        """Waits until the jets have blown off so many that were fed from now on."""
        firsts = [(lane, len(lane)) for lane in self.world.lanes]

        def blown():
            with self._stand.lock:
                return sum(bool(body.blown_by) for lane, first in firsts for body in lane[first:])

        wait(lambda: blown() >= items)

    @contextlib.contextmanager
    def down(self):
        """The referee then allows fail-safe exits, though never a wrong exit or a lost record."""
        began_ns = time.monotonic_ns()
        yield
        with self._stand.lock:
            self.world.troubles.spans["pc-killed"].append((began_ns, time.monotonic_ns()))

    def struck(self, number, meanwhile=lambda: None):
        """Gives the seconds from that signal until the PLC takes a new run's verdict for a jet."""
        everyone, accepted_ns, take = self.processes(), [], Lane.take

        def noting(lane, tag, exit_):
            if (taken := take(lane, tag, exit_)) and exit_:
                accepted_ns.append(time.monotonic_ns())
            return taken

        with self.down():
            struck_ns = time.monotonic_ns()
            everyone[0].send_signal(number)
            meanwhile()
            wait(lambda: gone(everyone))
            with mock.patch.object(Lane, "take", noting):
                wait(lambda: accepted_ns)
        self.sorts(5)
        return (accepted_ns[0] - struck_ns) / SECOND

    def items(self):
        return [r for r in read_records(self.state / FILE_NAME) if isinstance(r, ItemRecord)]

    def judged(self):
        """Stops the service, and gives the counts of a run in which nothing went wrong."""
        self.systemctl("stop")
        self.world.items = 0
        wait(lambda: self.world.emptied)
        self._ended.set()
        self._moving.result()
        senses = Pictured(self._scenario.setup, self.world, self._scenario.stock)
        eras = self._copies.eras(self._written.products())
        referee = Referee(eras, self.world, senses, False, True, lambda *_: None)
        for record in self._written.records():
            referee.receive(record)
        referee.review(final=True)
        counts = referee.counts
        print(counts, dict(referee.reasons))
        assert (counts["unaccounted"], counts["missorted"]) == (0, 0), referee.examples
        assert not referee.phantoms()
        return counts

    def _keep_up(self):
        while not self._ended.wait(0.1):
            self._stand.keep_up()
            self._copies.look()

    def _configure(self, station, folder):
        config, recipe = self.rig.path(self.config), as_toml(self._scenario.own_recipe)
        config.mkdir()
        for entry in self._scenario.own_recipe.models.values():
            shutil.copy(entry.file, config)
            recipe = recipe.replace(entry.file, Path(entry.file).name)
        (config / "recipe.toml").write_text(recipe)
        text = as_toml(station)
        if station.plc.serial:
            self._pty = Path(station.plc.port).resolve().name
            text = text.replace(station.plc.port, self.port)
            self.plug_in()
        (config / "station.toml").write_text(text.replace(str(folder.parent), SOCKETS))
        self.rig.run("chown", "-R", "sorter:", f"{SOCKETS}/{self.name}", f"{STATES}/{self.name}")
