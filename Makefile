PYTHON ?= python3
PIP = -m pip install --quiet --disable-pip-version-check
PINS = deploy/constraints.txt
IDLE = chrt --idle 0

# The tests start hundreds of processes, each of which would compile its modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-computing test-patient test-real-time lint fuzz models docs pins

# The demo has a small environment of its own, so that it never waits for torch.
demo: .venv-demo/installed
	.venv-demo/bin/sorter demo $(PRESET)

# Tests that run against the clock go one at a time, and mostly wait. The rest run meanwhile: those
# of the screen and the broker at a lower priority, and those that only compute at the lowest.
test: .venv/installed
	$(MAKE) --jobs --keep-going --output-sync $(BESIDE) test-computing test-patient test-real-time
	.venv/bin/pytest -m alone

test-computing: .venv/installed
	OMP_NUM_THREADS=1 $(IDLE) .venv/bin/pytest -m computing -n auto --maxprocesses 4 --dist worksteal

test-patient: .venv/installed
	nice .venv/bin/pytest -m patient

test-real-time: .venv/installed
	.venv/bin/pytest -m "not computing and not patient and not alone"

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	$(IDLE) .venv/bin/mypy
	$(IDLE) .venv/bin/lint-imports

# See docs/fuzzing.md.
fuzz: .venv/installed
	.venv/bin/python $(PIP) "atheris>=3,<4"
	nice .venv/bin/python -m tests.fuzz --target "$(TARGET)" --seconds $(or $(CPU_S),30)

# Retrains the presets' models on rendered items.
models: .venv/installed
	.venv/bin/python -m sorter_models.demo_models

# Rewrites the docs' tables from their definitions in the source.
docs: .venv/installed
	.venv/bin/python docs/tables.py

# Pins the newest versions that pyproject.toml allows. Then run the tests, which install those.
pins: .venv/installed
	.venv/bin/python deploy/pins.py

.venv-demo/installed: pyproject.toml $(PINS)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python $(PIP) -c $(PINS) -e .
	touch $@

.venv/installed: pyproject.toml $(PINS)
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) --no-compile -c $(PINS) -e ".[dev]"
	touch $@
