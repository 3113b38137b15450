PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-live lint format docs

demo: .venv/.run
	$(BIN)/nfrspec run specs/ciso-local.yaml

test: .venv/.dev
	$(BIN)/python -m pytest -n auto -m "not live"

test-live: .venv/.dev
	$(BIN)/python -m pytest -m live

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/.dev
	NFRSPEC_WRITE_DOCS=1 $(BIN)/python -m pytest -q tests/test_docs.py -k metrics_page

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[dev]"
	touch $@ .venv/.run
