import os
import subprocess
import sys

from sorter.daemon.log import BURST, MAX_UNWRITTEN, WINDOW_S, Rations

PROGRAM = """
import os, sys, time
from sorter.core.alarms import Alarm
from sorter.core.record import AlarmRecord
from sorter.daemon.log import background_log, log, log_record

def alarm(name, active=True, detail=""):
    log_record(AlarmRecord(0, Alarm(name), "", active, detail))

with background_log():
    {}
"""


def logged(folder, statements, journal=None):
    with (folder / "log").open("w") as file:
        status = (folder / (journal or "")).stat()
        environment = os.environ | {"JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino}"}
        command = [sys.executable, "-c", PROGRAM.format("\n    ".join(statements))]
        subprocess.run(command, stderr=file, env=environment, check=True, timeout=120)
    return (folder / "log").read_text().splitlines()


def test_flapping_alarm_is_cut_short_hides_no_other_and_ends_on_its_last_state(tmp_path):
    flaps = "for n in range(200): alarm('slipping', n % 2 == 0)"
    *first, other, last = logged(tmp_path, [flaps, "alarm('low_air')"])
    assert len(first) == BURST
    assert other.startswith("alarm: low_air")
    assert last == f"cleared: slipping [late; {199 - BURST} lines on this were dropped before it]"


def test_topic_is_heard_again_in_the_next_window():
    rations = Rations()
    assert sum(rations.admits(0, "a", (0, str(n))) for n in range(100)) == BURST
    assert not list(rations.overdue(WINDOW_S - 1))
    assert [text.split()[0] for _, text in rations.overdue(WINDOW_S)] == ["99"]
    assert rations.admits(WINDOW_S, "a", (0, "again"))
    assert not list(rations.overdue(3 * WINDOW_S))


def test_journal_gets_a_priority_on_each_line(tmp_path):
    said = ["alarm('low_air')", "alarm('slipping', detail='a\\n<0>b')", "alarm('low_air', False)"]
    assert [line[:3] for line in logged(tmp_path, said, "log")] == ["<3>", "<4>", "<4>", "<6>"]


def test_log_that_nobody_reads_holds_nothing_up_and_counts_what_it_lost():
    flood = f"for n in range({5 * MAX_UNWRITTEN}): log.info('x' * 200, extra={{'topic': n}})"
    program = PROGRAM.format(f"{flood}\n    print(flush=True); input()")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as process:
        process.stdout.readline()
        written = 0
        while (line := process.stderr.readline()).startswith("x"):
            written += 1
        process.communicate("\n")
    assert line.startswith(f"log: {5 * MAX_UNWRITTEN - written} lines were dropped")
