PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test lint wheel-check

run: $(READY)  ## Run every experiment and write results/report.html
	$(BIN)/justenough reproduce $(ARGS)

test: $(READY)  ## Run the tests
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: $(READY)  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: $(READY)  ## Build the wheel, install it elsewhere and run it there
	bash .ci/check-wheel

$(READY): pyproject.toml uv.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv sync --frozen --inexact --compile-bytecode --python $(BIN)/python
	touch $@
