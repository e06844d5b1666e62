PYTHON ?= python3
VENV ?= .venv
RUN := $(VENV)/bin/python

.PHONY: help demo test test-quick lint services chaos bench bench-accuracy

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: $(VENV)/.product ## Learn, tag and show drift on the bundled samples
	@$(RUN) -m stream_nb demo

test: $(VENV)/.test ## Run the tests, on real Redis and Kafka; ARGS goes to pytest
	OMP_NUM_THREADS=1 $(RUN) -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder $(ARGS)

# A test that still asks for an outside program or a data set skips.
test-quick: $(VENV)/.test ## Run the tests that need no server, browser or data set, on every core
	CI= TEST_QUICK=1 DATASETS=/dev/null $(RUN) -m pytest -q -rfE -m 'not slow' --numprocesses auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(VENV)/.test ## Check style, formatting, types and layers
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	$(RUN) -m mypy
	$(VENV)/bin/lint-imports

services: $(VENV)/.test ## Run Redis and Kafka in the foreground, and print their addresses
	@$(RUN) -m tests.services

chaos: $(VENV)/.test ## Stream 200,000 records through workers under every kind of fault
	$(RUN) -m tests.chaos $(ARGS)
	$(RUN) -m tests.chaos --multi-label $(ARGS)
	$(RUN) -m tests.chaos --tenants 2000 $(ARGS)

bench: $(VENV)/.bench ## Run every benchmark and renew docs/benchmarks.md, or only the parts in ARGS
	OMP_NUM_THREADS=1 $(RUN) -m benchmarks $(ARGS)

bench-accuracy: $(VENV)/.bench ## Run only the benchmarks of accuracy
	OMP_NUM_THREADS=1 $(RUN) -m benchmarks $(or $(ARGS),accuracy)

$(RUN):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV) || { rm -f $(RUN); exit 1; }

$(VENV)/.product: pyproject.toml | $(RUN)
	@echo "Installing stream-nb into $(VENV)..."
	@$(RUN) -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(RUN)
	@echo "Installing stream-nb and its $* tools into $(VENV)..."
	@$(RUN) -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ $(VENV)/.product
