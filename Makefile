PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-install lint

demo: .venv/.core
	$(BIN)/welmax demo

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

test-install: .venv/.dev
	$(BIN)/pytest -m install

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.core
	$(BIN)/pip install --quiet --editable ".[dev,amc,pyomo,pulp,dask,bench]"
	touch $@
