PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
BENCHMARKS ?= $(basename $(notdir $(shell grep -l __main__ benchmarks/*.py)))

.PHONY: run install test bench params

run: install
	$(BIN)/afa run

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt $(wildcard pipeline/requirements/*.txt)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# One thread each, as two tests run at a time.
test: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

# All of them, or some: make bench BENCHMARKS=pipeline
bench: install
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

# Rewrites params.yaml with the defaults, after a change to a setting or its description.
params: install
	$(BIN)/python -m pipeline.workspace.params_file > params.yaml.new && mv params.yaml.new params.yaml
