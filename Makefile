PYTHON ?= python3
TARGET ?=
BIN := .venv/bin
TORCH := .cache/torch/bin
STEPS := service/opforge/steps
INJECTED := service/opforge/injected
WITH_TORCH := $(BIN)/mypy --python-executable $(TORCH)/python --cache-dir .mypy_cache/torch

.PHONY: wheel serve kernels test test-service test-kernels sanitize lint images

wheel: .venv/installed  ## A detops wheel in dist/, for this machine or for TARGET=sm_86
	$(BIN)/opforge build $(if $(TARGET),--target '$(TARGET)') --out dist

serve: .venv/installed
	$(BIN)/opforge serve

test: test-service test-kernels

test-service: .venv/dev .cache/torch/installed
	$(BIN)/pytest --durations=15 $(ARGS)

test-kernels: .venv/installed .cache/torch/installed
	rm -rf .cache/detops
	wheel=$$(OPFORGE_HOME=.cache/home OPFORGE_ENVIRONMENTS=.cache/environments $(BIN)/opforge build --target cpu --out .cache/detops) && \
	    $(TORCH)/pip install --quiet --no-deps --target .cache/detops/site "$$wheel"
	PYTHONPATH=$(CURDIR)/.cache/detops/site $(TORCH)/python -m pytest -c /dev/null -p no:cacheprovider -m "not gpu" kernels/tests

kernels: .cache/torch/installed  ## Compiles the kernels that changed and runs ARGS, by default the parity suite. ARCH=sm_86 adds the GPU
	$(MAKE) --no-print-directory -f kernels/develop.mk PYTHON=$(TORCH)/python BUILD=.cache/kernels
	PYTHONPATH=$(CURDIR)/.cache/kernels/site $(TORCH)/python -m pytest -q -c /dev/null -p no:cacheprovider \
	    $(if $(ARCH),,-m "not gpu") $(or $(ARGS),kernels/parity)

sanitize: .cache/torch/installed  ## The CPU kernels under AddressSanitizer and UBSan. Needs g++.
	kernels/tests/sanitize.sh $(TORCH)/python

lint: .venv/dev .cache/torch/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --exclude 'opforge/(steps|injected)/' service/opforge $(STEPS)/install_packages.py benchmarks/*.py benchmarks/bridge/compile.py
	$(WITH_TORCH) kernels/detops kernels/cuda_functions kernels/benchmarks/*.py examples/boxops/boxops benchmarks/bridge/calls.py
	MYPYPATH=$(STEPS):$(STEPS)/for_a_library:$(INJECTED):$(INJECTED)/recorder $(WITH_TORCH) --explicit-package-bases --exclude 'install_packages|follow/' $(STEPS) $(INJECTED)
	MYPYPATH=$(STEPS)/follow:$(STEPS)/follow/site $(WITH_TORCH) --explicit-package-bases $(STEPS)/follow

images:  ## The images of compose.yaml, without a registry. Needs mmdebstrap.
	docker image inspect opforge/base:trixie >/dev/null 2>&1 || \
	    mmdebstrap --variant=apt --include=ca-certificates trixie | docker import - opforge/base:trixie
	$(if $(OPFORGE_CA_BUNDLE),cp '$(OPFORGE_CA_BUNDLE)' ca.crt)
	docker build --network host --build-arg BASE_IMAGE=opforge/base:trixie -t opforge/postgres -f dockerfiles/postgres.Dockerfile dockerfiles
	docker build --network host --build-arg BASE_IMAGE=opforge/base:trixie -t opforge/service -f dockerfiles/service.Dockerfile .

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "opforge needs Python 3.11 or newer: make PYTHON=python3.12")'
	@echo "Installing opforge in .venv, which takes about a minute"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# What users have: a newer torch than the toolchain's, from pip, with torchvision to compare against.
.cache/torch/installed:
	$(PYTHON) -m venv .cache/torch
	$(TORCH)/pip install --quiet torch==2.14.1 torchvision==0.29.1 numpy pytest hypothesis onnx onnxscript matplotlib setuptools wheel
	touch $@
