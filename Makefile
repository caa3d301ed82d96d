PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-all lint bytecode format pins

demo: $(READY)
	$(BIN)/locksight demo $(ARGS)

test: lint bytecode
	$(BIN)/pytest -n auto --maxprocesses=4 --dist=worksteal $(ARGS)

# Also the slow tests, and none may be skipped for want of PostgreSQL or Chromium.
test-all: lint bytecode
	REQUIRE_PROGRAMS=1 $(BIN)/pytest -m '' --durations=15 $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The tests start many processes. Under PYTHONDONTWRITEBYTECODE, each would compile the source anew.
bytecode: $(READY)
	$(BIN)/python -m compileall -q bot rules

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# The image's dependencies. Needs uv.
pins:
	uv pip compile --quiet --upgrade --python-version 3.11 --python-platform linux \
		--no-header --no-annotate pyproject.toml --output-file deploy/requirements.txt

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Locksight needs Python 3.11 or later; name one with PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
