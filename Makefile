# Each target first installs what it needs into .venv. Pass options as ARGS="...".
PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup metrics run ui mlflow serve lint test

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt hatch_build.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

metrics: setup
	@$(BIN)/gub run --until metrics $(ARGS)

run ui mlflow serve: setup
	@$(BIN)/gub $@ $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)
