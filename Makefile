PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/python launch.py --config=configs/demo.py --workdir=runs/demo

test: .venv/installed
	$(BIN)/pytest -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The newest Python at hand gets the newest JAX.
BENCH_PYTHON ?= $(firstword $(shell for v in 3.14 3.13 3.12; do python$$v -c '' 2>/dev/null && echo python$$v; done) $(PYTHON))

bench: .venv-bench/installed
	.venv-bench/bin/python benchmarks/throughput.py --output runs/bench

.venv-bench/installed: requirements.txt pyproject.toml
	$(BENCH_PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable . torch
	touch $@

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
