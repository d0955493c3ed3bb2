PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet
# Plain torch is a CUDA build of over 5 GB. Where this release is at hand for the CPU, pip takes that.
TORCH := torch==2.13.0
PIN := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --generate-hashes \
	--no-header --no-annotate
TEST_PACKAGES := chromium libasound2-plugins libportaudio2 mosquitto prometheus pulseaudio \
	pulseaudio-utils systemd

.PHONY: demo test packages lint kernels bench bundle pins

demo: .venv/base
	$(BIN)/monitord demo

# Two at a time: Debian's packages beside Python's, and then the static checks beside the kernels' compilation.
test: | $(BIN)/pip
	$(MAKE) -j2 --no-print-directory packages .venv/test
	$(MAKE) -j2 --no-print-directory lint kernels
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 4 --dist worksteal

packages:
	sh deploy/need-packages.sh $(TEST_PACKAGES)

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Or each test process would compile them for itself.
kernels: .venv/test
	$(BIN)/python -m tests.kernels

bench: packages .venv/bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks

bundle: | $(BIN)/pip
	sh deploy/make-bundle.sh $(BIN)/python deploy/requirements$(if $(DAS),-das).txt

# Pins that still fit pyproject.toml stay as they are. To renew them all, delete the two files first.
pins: | $(BIN)/pip
	$(PIP) uv
	$(PIN) -o deploy/requirements.txt
	$(PIN) -o deploy/requirements-das.txt --extra das --constraint deploy/requirements.txt

$(BIN)/pip:
	command -v $(PYTHON) >/dev/null && $(PYTHON) -c 'import ensurepip' 2>/dev/null || sh deploy/need-packages.sh python3-venv
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/pip
	$(PIP) -e .
	touch $@

.venv/test .venv/bench: pyproject.toml | $(BIN)/pip
	$(PIP) --no-compile $(TORCH) -e '.[$(@F)]'
	touch $@
