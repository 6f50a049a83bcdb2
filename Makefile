PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PEERS := .peers/.installed

.PHONY: demo peers test lint install pipelines constraints

demo: $(INSTALLED)
	$(BIN)/wildtally demo
	@echo "(Run 'source .venv/bin/activate' first, to put wildtally on your PATH.)"

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

install: $(INSTALLED)

# DeepForest and fastai, which the benchmarks time, in an environment of their own.
peers: $(PEERS)

# After a change to pipelines/ or components/.
pipelines: $(INSTALLED)
	$(BIN)/python -m pipelines

# Pin what is installed now.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(PEERS): benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install --quiet --no-compile --requirement $<
	touch $@
