# Each target first sets up .venv if it is missing or out of date.
PYTHON ?= python3
OLDEST_PYTHON ?= python3.12
DATA ?= rajpurkar/squad:train
BIN := .venv/bin

.PHONY: demo test test-oldest lint speed gpu leaderboard

demo: .venv/ready
	$(BIN)/debiasqa run --plugins lm,cfeqa

test: .venv/ready
	$(BIN)/pytest

# The oldest supported versions. ONLY passes arguments to pytest.
test-oldest: .venv-oldest/ready
	.venv-oldest/bin/pytest $(ONLY)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: .venv/ready
	$(BIN)/python -m benchmarks.speed --data "$(DATA)"

gpu: .venv/ready
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no CUDA GPU.')"
	$(BIN)/pytest -m cuda
	$(BIN)/python -m benchmarks.speed --data "$(DATA)" --device cuda

leaderboard: .venv/ready
	rm -rf benchmarks/leaderboard/plots
	$(BIN)/debiasqa leaderboard benchmarks/results --out benchmarks/leaderboard

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@

.venv-oldest/ready: pyproject.toml constraints-oldest.txt
	$(OLDEST_PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --no-compile --constraint constraints-oldest.txt --editable ".[dev]"
	touch $@
