PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench bench-quick

demo: $(VENV)/core.installed
	$(BIN)/punchcard demo

test: $(VENV)/dev.installed
	$(BIN)/pytest

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/core.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e .
	touch $@

# torch goes in first, so that a CPU build of it can be chosen: the default on Linux is a CUDA one of 3 GB.
$(VENV)/dev.installed: $(VENV)/core.installed
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@

include benchmarks/bench.mk
