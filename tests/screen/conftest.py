import pytest

from tests.screen.rig import SIZES, chromium, opened, running, small_plums, wait


@pytest.fixture(scope="package")
def shared_line(tmp_path_factory):
    config = small_plums(tmp_path_factory.mktemp("line"))
    with running(config, tmp_path_factory.mktemp("s"), rate=8) as rig:
        yield rig


@pytest.fixture
def line(shared_line):
    """Sorting, with no lot open. A test leaves it with the recipe and users that it found."""
    http, status = shared_line.http, shared_line.status()
    if status["wish"] != "start":
        http.post("/api/mode", json={"wish": "start"}).raise_for_status()
    for lot in reversed(status["open_lots"]):
        batch = None if lot["kind"] in ("product", "rerun") else lot["kind"]
        http.post("/api/lot/end", json={"batch": batch}).raise_for_status()
    wait(lambda: shared_line.status()["mode"] in ("sorting", "degraded"))
    return shared_line


@pytest.fixture(scope="package")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(params=SIZES)
def page(request, browser, line):
    with opened(browser, line.address, SIZES[request.param]) as panel:
        yield panel
