PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PEERS := .peers/.installed

.PHONY: bench breadth tools services test-platform demo peers test lint install pipelines constraints images cuda-image test-cluster test-kubeflow test-gpu

demo: $(INSTALLED)
	$(BIN)/wildtally demo
	@echo "(Run 'source .venv/bin/activate' first, to put wildtally on your PATH.)"

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Against real services and a real Kubernetes API server, all on loopback.
test-platform: $(INSTALLED) tools
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile tests/platform

# The images, the chart and the pipelines on a real kubelet. It needs root, and is not part of CI.
test-cluster: $(INSTALLED) tools
	@infra/testcluster/install
	$(BIN)/python -m infra.testcluster $(BIN)/pytest tests/cluster --capture=no --verbose

# Every pipeline, on a real Kubeflow that has the chart. CLUSTER is its address, CONTEXT kubectl's.
NAMESPACE ?= kubeflow
test-kubeflow: $(INSTALLED)
	$(if $(and $(CLUSTER),$(CONTEXT)),,$(error give CLUSTER and CONTEXT, as docs/deployment.md shows))
	NAMESPACE='$(NAMESPACE)' $(BIN)/pytest tests/real_kubeflow --verbose -rP --tb=short --numprocesses 2 --dist loadfile

# Training and counting on CUDA. It installs nothing, so that it runs in a GPU machine's own Python.
test-gpu:
	PYTHONPATH="src$${PYTHONPATH:+:$$PYTHONPATH}" $(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu

# PostgreSQL, S3 and MLflow on loopback, until Ctrl-C.
services: $(INSTALLED) tools
	@$(BIN)/python -m infra.services

tools:
	@infra/tools/install

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

install: $(INSTALLED)

# Counting and training beside their peers. DATA and DETECTOR are explained in docs/benchmarks.md.
bench: $(INSTALLED) $(PEERS)
	$(if $(and $(DATA),$(DETECTOR)),,$(error give DATA and DETECTOR, as docs/benchmarks.md shows))
	rm -rf build/bench
	$(BIN)/python benchmarks/counting/prepare.py "$(DATA)" "$(DETECTOR)" build/bench
	$(BIN)/python benchmarks/counting/run.py build/bench
	$(BIN)/python benchmarks/counting/beside_sahi.py "$(DATA)" "$(DETECTOR)" build/bench/sahi
	$(BIN)/python studies/public.py seals "$(DATA)/seals" build/bench/studies/seals
	$(BIN)/python benchmarks/training.py build/bench/studies/seals --fastai-batches 8
	$(MAKE) breadth

# Every command that does not train, at two sizes, from a disk and from S3.
breadth: $(INSTALLED) tools
	$(BIN)/python -m benchmarks.breadth build/breadth
	$(BIN)/python -m benchmarks.breadth build/breadth --s3 --images 300 3000
	$(BIN)/python -m benchmarks.breadth.features build/breadth

# SAHI, DeepForest and fastai, which the benchmarks time, in an environment of their own.
peers: $(PEERS)

# After a change to pipelines/ or components/.
pipelines: $(INSTALLED)
	$(BIN)/python -m pipelines

# docker or buildah. The build arguments are explained in docs/deployment.md.
BUILDER ?= docker
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
BUILD = BUILDAH_LAYERS=true $(BUILDER) build $(BUILD_FLAGS)
arguments = $(foreach name,$(1),$(if $($(name)),--build-arg $(name)='$($(name))'))

images:
	$(BUILD) --file components/Dockerfile --tag wildtally:$(VERSION) \
	    $(call arguments,BASE WEIGHTS TORCH_INDEX KEEP_TORCH) .
	$(BUILD) --file mlflow/Dockerfile --tag wildtally-mlflow:$(VERSION) \
	    $(if $(MLFLOW_BASE),--build-arg BASE=$(MLFLOW_BASE)) .

cuda-image:
	$(BUILD) --file components/Dockerfile --tag wildtally:$(VERSION)-cuda \
	    $(call arguments,BASE WEIGHTS) .

# Pin what is installed now.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(PEERS): benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install --quiet --requirement $<
	touch $@
