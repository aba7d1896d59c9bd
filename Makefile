PYTHON ?= python3
PIP = -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint models docs

# The demo has a small environment of its own, so that it never waits for torch.
demo: .venv-demo/installed
	.venv-demo/bin/sorter demo $(PRESET)

# Tests that run against the clock come last, one at a time.
test: .venv/installed
	OMP_NUM_THREADS=1 .venv/bin/pytest -m computing -n auto --maxprocesses 4 --dist worksteal
	.venv/bin/pytest -m "not computing"

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Retrains the presets' models on rendered items.
models: .venv/installed
	.venv/bin/python -m sorter_models.demo_models

# Rewrites the docs' tables from their definitions in the source.
docs: .venv/installed
	.venv/bin/python docs/tables.py

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python $(PIP) -e .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) -e ".[dev]"
	touch $@
