PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/web
	$(BIN)/lpha demo $(ARGS)

test: .venv/dev
	$(BIN)/pytest $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench
	$(BIN)/python -m benchmarks.$(or $(NAME),speed) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/web .venv/dev .venv/bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(@F)]"
	touch $@
