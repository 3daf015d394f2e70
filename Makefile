PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-scale test-package lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,onnx,ray,serve]'
	touch $@

demo: install
	$(BIN)/habitus demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --ignore tests/scale \
		--ignore tests/package

test-scale: install
	$(BIN)/pytest tests/scale

test-package: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/package

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
