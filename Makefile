PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
BENCHMARKS ?= $(basename $(notdir $(shell grep -l __main__ benchmarks/*.py)))

.PHONY: run install test quick bench params

# dvc.lock holds the hashes of the outputs, and their bytes depend on the processor.
run: install
	@echo "Training on the invented patients in examples/clinic. This takes about two minutes."
	@$(BIN)/afa run
	@echo "To get the command afa: source $(BIN)/activate"
	@git diff --quiet -- dvc.lock 2> /dev/null; [ $$? != 1 ] || echo \
	    "dvc.lock now records this machine's outputs; 'git restore dvc.lock' undoes that."

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt $(wildcard pipeline/requirements/*.txt)
	@echo "Installing about 7 GB into .venv. This takes some minutes."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt \
	    --editable '.[dev]'
	@touch $@

# One thread each, as two tests run at a time.
test: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

# All but the slow tests.
quick: install
	$(BIN)/ruff check
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

# All of them, or some: make bench BENCHMARKS=pipeline
bench: install
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

# Rewrites the files that follow the code: after a change to a default, a flag or the graph.
params: install
	$(BIN)/python -m pipeline.workspace.params > params.yaml.new && mv params.yaml.new params.yaml
	$(BIN)/python -m pipeline.workspace.scaffolding > dvc.yaml.new && mv dvc.yaml.new dvc.yaml
	$(BIN)/python -m tests.interface.options > options.md.new && mv options.md.new docs/options.md
