PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-slow notebooks clean-room lint

run: $(VENV)/.run
	$(BIN)/bdr sweep

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 -m slow

notebooks: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" jupyter-execute --inplace notebooks/*.ipynb

.PHONY: accelerator
accelerator: | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$(EXTRAS:%=%,)gymnax]"
	$(BIN)/bdr accelerator

clean-room:
	PYTHON=$(PYTHON) .ci/clean-room

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/.run
