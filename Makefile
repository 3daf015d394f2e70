PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-scale lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,onnx,ray,serve]'
	touch $@

demo: install
	$(BIN)/habitus demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --ignore tests/scale

test-scale: install
	$(BIN)/pytest tests/scale

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
