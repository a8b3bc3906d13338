PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-fast test-weights test-scanned test-newest lint bench

demo: .venv/installed
	$(BIN)/python launch.py --config=configs/demo.py --workdir=runs/demo

test: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

test-fast: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

# The only tests that download anything.
test-weights: .venv/installed
	CBPF_TEST_WEIGHTS=1 $(BIN)/pytest -q tests/test_dinov2.py

test-scanned: .venv/installed
	CBPF_TEST_SCANNED=1 $(BIN)/pytest -q tests/test_accelerators.py -k test_the_audit

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The newest Python at hand gets the newest JAX.
CANDIDATES = python3.14 python3.13 python3.12 $$(ls -r $$(pyenv root)/versions/3.1[2-9]*/bin/python3)
NEWEST_PYTHON ?= $(firstword $(shell (for p in $(CANDIDATES); do $$p -c '' && echo $$p; done) 2>/dev/null) $(PYTHON))

test-newest: .venv-newest/installed
	.venv-newest/bin/python -c "import jax; print('jax', jax.__version__)"
	.venv-newest/bin/pytest -q $(addprefix tests/test_,models.py training.py augment.py workdir.py semi_supervised.py)

bench: .venv-newest/installed
	.venv-newest/bin/pip install --quiet torch
	.venv-newest/bin/python benchmarks/throughput.py --output runs/bench $(if $(CIFAR10),--cifar10 $(CIFAR10))

.venv-newest/installed: requirements.txt pyproject.toml
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install --quiet --editable . pytest
	touch $@

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
