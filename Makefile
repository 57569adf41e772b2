PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# uv writes no bytecode, so without this every process would compile JAX's sources anew.
unexport PYTHONDONTWRITEBYTECODE

# Compiling touches much fresh memory. These settings let glibc get it in huge pages.
test test-slow test-full: export GLIBC_TUNABLES ?= $(shell cat .ci/allocator)

.PHONY: run test test-slow test-full notebooks clean-room lint

run: $(VENV)/.run
	$(BIN)/bdr sweep

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "slow and not full"

test-full: $(VENV)/.dev
	XLA_FLAGS= $(BIN)/pytest --numprocesses 2 -m full
	VENV=$(VENV) .ci/audit

notebooks: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" jupyter-execute --inplace notebooks/*.ipynb

.PHONY: accelerator
accelerator: | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$(EXTRAS:%=%,)gymnax]"
	$(BIN)/bdr accelerator

clean-room: | $(BIN)/uv
	PYTHON=$(PYTHON) VENV=$(VENV) .ci/clean-room

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# uv is many times faster, but it does not read pip's settings, such as a mirror.
$(VENV)/.dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --quiet --editable ".[dev]" \
		|| $(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/.run
