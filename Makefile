PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet
# Plain torch is a CUDA build of over 5 GB. Where this release is at hand for the CPU, pip takes that.
TORCH := torch==2.13.0
TEST_PACKAGES := chromium libasound2-plugins libportaudio2 mosquitto prometheus pulseaudio \
	pulseaudio-utils systemd

.PHONY: demo test bench

demo: .venv/base
	$(BIN)/monitord demo

test: .venv/test
	sh deploy/need-packages.sh $(TEST_PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

bench: .venv/bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks

$(BIN)/pip:
	command -v $(PYTHON) >/dev/null && $(PYTHON) -c 'import ensurepip' 2>/dev/null || sh deploy/need-packages.sh python3-venv
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/pip
	$(PIP) -e .
	touch $@

.venv/test .venv/bench: pyproject.toml | $(BIN)/pip
	$(PIP) $(TORCH) -e '.[$(@F)]'
	touch $@
