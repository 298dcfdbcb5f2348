# Each target but gpu first sets up its environment if it is missing or out of date.
PYTHON ?= python3
OLDEST_PYTHON ?= python3.12
DATA ?= rajpurkar/squad:train
DEV ?= rajpurkar/squad:validation
BIN := .venv/bin

.PHONY: demo test test-oldest lint docs speed gpu-kit gpu leaderboard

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

# The manual, in build/site. To read it: python3 -m http.server --directory build/site
docs: .venv/ready
	$(BIN)/python docs/site/build.py

speed: .venv/ready
	$(BIN)/python -m benchmarks.speed --data "$(DATA)"

gpu-kit: .venv/ready
	$(BIN)/python -m benchmarks.gpu.kit "$(DATA)" "$(DEV)"

# It needs the kit and the node's own Python, and neither .venv nor a network.
gpu:
	$(PYTHON) -m benchmarks.gpu

leaderboard: .venv/ready
	rm -rf benchmarks/leaderboard/plots benchmarks/leaderboard/tables
	$(BIN)/debiasqa leaderboard benchmarks/results --out benchmarks/leaderboard \
		--lead benchmarks/results/paper --lead benchmarks/results/base --lead benchmarks/results/small

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

.venv-oldest/ready: pyproject.toml constraints-oldest.txt
	$(OLDEST_PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --constraint constraints-oldest.txt --editable ".[dev]"
	touch $@
