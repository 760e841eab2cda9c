PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs gpu signatures

demo: $(VENV)/.installed
	$(BIN)/covmodel demo

test: $(VENV)/.installed-dev
	$(BIN)/covmodel demo >/dev/null # compiles the kernels once for both processes
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# On a machine with an NVIDIA GPU.
gpu: $(VENV)/.installed-dev
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[gpu]'
	$(BIN)/python -c 'from covmodel.core.device import resolve_device; resolve_device("gpu")'
	$(BIN)/pytest tests/core/test_gpu.py
	$(BIN)/python benchmarks/gpu.py

# Lists the kernels that a first run compiles on idle cores. Do this after adding one, or changing its arguments.
signatures: $(VENV)/.installed
	$(BIN)/python benchmarks/compiling.py --write-signatures

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The API reference, into docs/api/.
docs: $(VENV)/.installed-dev
	$(BIN)/python docs/build.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "covmodel needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.installed
