# Each target sets up what it needs in .venv. Name another interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint stubs docs bench bench-wide chaos soak model hosts installs

demo: .venv/.has-local
	$(BIN)/durable demo

# The tests start hundreds of processes, which must not each compile the package again.
test: .venv/.has-dev
	$(BIN)/python -m compileall -q durable worker tests/support
	$(BIN)/pytest -n 3

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: .venv/.has-dev
	$(BIN)/python -m tests.support.stubs

docs: .venv/.has-dev
	$(BIN)/python -m tests.docs.references

bench: .venv/.has-local .venv/.has-bench
	$(BIN)/python -m tests.benchmarks

bench-wide: .venv/.has-dev
	$(BIN)/python -m tests.benchmarks.wide

chaos: .venv/.has-dev
	$(BIN)/python -m tests.chaos
	$(BIN)/python -m tests.chaos.recovery

model: .venv/.has-dev
	DURABLE_TEST_EXAMPLES=200 $(BIN)/pytest --timeout 0 -n 2 tests/model

# It needs root, iproute2 and pgbouncer.
hosts: .venv/.has-dev
	$(BIN)/pytest --timeout 900 tests/hosts/test_network.py tests/hosts/test_pooler.py

# It needs root, and Python 3.11 and 3.13. To name them or choose cases: ARGS=--help
installs:
	$(PYTHON) tests/installs/check.py $(ARGS)

soak: .venv/.has-dev
	$(BIN)/python -m tests.chaos.soak --minutes 20

.venv/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name it, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
