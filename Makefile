export OMP_WAIT_POLICY ?= PASSIVE
# Many images set this variable, which makes every process that a test starts recompile torch.
unexport PYTHONDONTWRITEBYTECODE

PYTHON ?= python3
BIN := .venv/bin
LOWEST_VENV ?= .venv/lowest
PYTEST_OPTIONS := --numprocesses 3 --dist loadfile

.PHONY: setup demo lint test lowest-venv test-lowest soak docs bench quality

setup: .venv/.installed  ## Install sigsift and its development tools into .venv

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --python $(BIN)/python --editable . --group dev
	touch $@

demo: setup  ## Stream a simulated fleet through the daemon
	$(BIN)/sigsift demo

lint: setup  ## Check style, formatting, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint  ## Run everything that CI checks
	$(BIN)/pytest $(PYTEST_OPTIONS)

# The development tools are installed second, at their usual versions. The constraints file stops
# them from upgrading a dependency. import-linter needs a newer rich, and no test uses it.
lowest-venv: setup  ## Rebuild LOWEST_VENV with the lowest allowed version of each dependency
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST_VENV)
	$(BIN)/uv pip install --python $(LOWEST_VENV) --resolution lowest-direct --editable .
	$(BIN)/uv pip freeze --python $(LOWEST_VENV) --exclude-editable > $(LOWEST_VENV)/constraints.txt
	echo import-linter > $(LOWEST_VENV)/excludes.txt
	$(BIN)/uv pip install --python $(LOWEST_VENV) --group dev \
		--constraints $(LOWEST_VENV)/constraints.txt --excludes $(LOWEST_VENV)/excludes.txt

test-lowest: lowest-venv  ## Run the tests with the lowest allowed version of each dependency
	$(LOWEST_VENV)/bin/pytest $(PYTEST_OPTIONS)

soak: setup  ## Run the tests that take minutes, and the memory benchmark
	$(BIN)/pytest -m soak
	$(BIN)/python -m benchmarks.memory

docs: setup  ## Regenerate the pages that are derived from the pydantic models
	$(BIN)/python scripts/config_page.py > docs/configuration.md
	$(BIN)/python scripts/message_schema.py > docs/selection.schema.json

bench: setup  ## Measure the speed of sigsift and its baselines, with real Kafka (about 20 minutes)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --group bench
	for module in ingest service roles ranking files transformer nfs_step; do \
		$(BIN)/python -m benchmarks.$$module || exit; done

quality: setup  ## Measure selection quality on public data and synthetic streams (slow)
	$(BIN)/python -m benchmarks.yardstick
	$(BIN)/python -m benchmarks.few_labels
	$(BIN)/python -m benchmarks.synthetic_quality
	$(BIN)/python -m benchmarks.faulty_units
	$(BIN)/python -m benchmarks.nfs_synthetic
