PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-live audit audit-live lint format docs

demo: .venv/.run
	$(BIN)/nfrspec run specs/ciso-local.yaml

test: .venv/.dev
	$(BIN)/python -m pytest -n auto -m "not live and not slow"

test-slow: .venv/.dev
	$(BIN)/python -m pytest -n auto -m "slow and not live"

test-live: .venv/.dev
	$(BIN)/python -m pytest -m live

# SEED=random tries instances that were never tried before.
SEED ?= 0
AUDIT = $(BIN)/nfrspec audit --set repeats=1 --set seed=$(SEED)

audit: .venv/.run
	for spec in specs/incident-replay.yaml specs/*-local.yaml $(wildcard specs/*-hard.yaml); do \
		$(AUDIT) $$spec || exit; \
	done
	$(AUDIT) specs/ciso-staging.yaml --set scenarios.0.cluster=embedded --set phase=replay

# The suites that need the programs of the live tests.
audit-live: .venv/.dev
	$(AUDIT) specs/tasks-shop.yaml
	$(AUDIT) specs/ciso-rhel.yaml

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/.dev
	NFRSPEC_WRITE_DOCS=1 $(BIN)/python -m pytest -q tests/test_docs.py -m "not live"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[dev]"
	touch $@ .venv/.run
