PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
ENGINES ?= .engines
BENCH ?= startup ingest cpu latency scale failures
DRIVERS := test,test-engines,bigquery,clickhouse,databricks,mysql,redshift,snowflake,trino
# A spare worker uses the time that others wait for servers.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
PYTEST = $(BIN)/pytest -q -n $(WORKERS) --maxprocesses 8 --dist worksteal

.PHONY: demo test test-slow test-faults test-engines e2e fuzz fuzz-api lint format bench blame compiled clean

demo: $(VENV)/.app
	$(BIN)/hopwatch demo $(ARGS)

test: $(VENV)/.test compiled
	$(PYTEST) --ignore tests/faults -m "not slow" $(ARGS)

test-slow: $(VENV)/.test compiled
	$(PYTEST) --ignore tests/faults -m slow $(ARGS)

# These wait for leases and timeouts to run out.
test-faults: $(VENV)/.test compiled
	$(PYTEST) tests/faults $(ARGS)

test-engines: $(ENGINES)/.drivers $(ENGINES)/.fakesnow $(ENGINES)/mysql $(ENGINES)/trino
	@PATH="$$PATH:/usr/sbin" command -v mariadbd >/dev/null || \
		$$([ "$$(id -u)" = 0 ] || echo sudo) apt-get install -qy mariadb-server-core
	HOPWATCH_ENGINES=$(abspath $(ENGINES)) $(ENGINES)/venv/bin/pytest -q tests/monitors/warehouses $(ARGS)

e2e: $(VENV)/.test
	$(BIN)/pytest e2e -x -v -s --tb=short $(ARGS)

fuzz: $(VENV)/.test
	FUZZ_CASES=$${FUZZ_CASES:-5000} $(BIN)/pytest -q -s tests/fuzz $(ARGS)
	SEEDS=$${SEEDS:-10} $(PYTEST) $$(grep -rl --include="test_*.py" tests.support.seeds tests) $(ARGS)

fuzz-api: $(VENV)/.test $(VENV)/schemathesis/bin/schemathesis
	$(BIN)/python -m tests.fuzz.api $(VENV)/schemathesis/bin/schemathesis --max-examples 50 $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile

format: $(VENV)/.lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(VENV)/.bench compiled
	for name in $(BENCH); do $(BIN)/python -m benchmarks.$$name $(ARGS) || exit; done

blame: $(VENV)/.bench compiled
	$(BIN)/python -m benchmarks.blame $(ARGS)

# Where Python may not write bytecode by itself, each process that a test starts would compile it all again.
compiled: | $(BIN)/pip
	@$(BIN)/python -m compileall -q collector lineage monitors sql benchmarks tests/support

clean:
	rm -rf $(VENV) .engines .e2e .mypy_cache .pytest_cache .ruff_cache .import_linter_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.app: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[$*]'
	@touch $@ $(VENV)/.app

$(VENV)/schemathesis/bin/schemathesis: | $(BIN)/pip
	$(PYTHON) -m venv $(VENV)/schemathesis
	$(VENV)/schemathesis/bin/pip install -q 'schemathesis>=4'

$(ENGINES)/.drivers: pyproject.toml
	$(PYTHON) -m venv $(ENGINES)/venv
	$(ENGINES)/venv/bin/pip install -q -e '.[$(DRIVERS)]'
	@touch $@

# The emulator imports parts of an older driver, so it runs apart, as a server for the driver that users get.
$(ENGINES)/.fakesnow:
	$(PYTHON) -m venv $(ENGINES)/fakesnow
	$(ENGINES)/fakesnow/bin/pip install -q 'fakesnow[server]>=0.12' 'snowflake-connector-python<5'
	@touch $@

$(ENGINES)/mysql $(ENGINES)/trino:
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches MySQL and Trino."; exit 1; }
	micromamba create -qy -p $(abspath $@) -c conda-forge $(@F)-server
