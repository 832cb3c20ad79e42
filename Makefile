# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

# Tests start many processes, and without bytecode each spends seconds on its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-oldest lint demo bench

# Idle BLAS threads spin, and would take the other test process's core.
test: $(VENV)/.with-test $(VENV)/crds
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

# The same tests on the lowest versions that pyproject.toml allows.
test-oldest:
	$(MAKE) test VENV=.venv-oldest UV_RESOLUTION=lowest-direct

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(VENV)/.with-demo
	$(BIN)/python examples/demo.py

bench: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(VENV)/.with-%: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[$*]"
	touch $@

# Only its schemas are needed. Installed, it would hook into every `dask` command.
$(VENV)/crds: | $(BIN)/uv
	$(INSTALL) --no-deps --target $@ dask-kubernetes==2026.3.0

# pip spends many minutes on matching s3fs with moto's boto3; uv takes seconds.
$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
