"""A real daemon on a simulated line, with a test acting as its operator."""

from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.scenario import prepare


def scripted(script, name="plums", items=100, state=None, **options):
    """Run a line, advancing a generator each time that the simulator looks up."""
    run = RealtimeRun(prepare(name, items=items, state=state, **options), state)
    steps, ended = script(run), []

    def watch(_):
        if next(steps, ended) is ended:
            ended.append(True)

    result = run.run(watch)
    assert ended, "the run ended before the script did"
    return result


def until(condition):
    while not condition():
        yield
