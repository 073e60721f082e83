# Each target first installs what it needs into .venv. Pass options as ARGS="...".
PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup metrics run ui mlflow serve lint browser test coverage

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

# The browser test needs Chromium. Where that cannot be installed unasked, the test is skipped.
browser:
	@command -v chromium >/dev/null || ! command -v apt-get >/dev/null \
	  || [ "$$(id -u)" != 0 ] \
	  || (apt-get update -qq && apt-get install -qq --no-install-recommends chromium) >/dev/null

test:
	@$(MAKE) --no-print-directory --jobs 2 lint browser
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

coverage: setup browser
	$(BIN)/pytest --numprocesses 3 --dist loadfile --cov $(ARGS)
