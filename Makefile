PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
BROWSER_TESTS := tests/apps/playground/test_browser.py tests/report/test_browser.py
WHOLE_RUNS := tests/test_experiments.py tests/devices/test_many_devices.py tests/devices/test_hosts.py

.PHONY: run playground test-browser test test-whole lint docs wheel-check gpu-compile floors frameworks faults bench bench-gradcheck device-check

run: $(READY)  ## Run every experiment and write results/report.html
	$(BIN)/justenough reproduce $(ARGS)

playground: $(READY)  ## Install the playground's extra, and open it
	$(BIN)/uv sync --frozen --inexact --extra playground --python $(BIN)/python
	$(BIN)/justenough playground $(ARGS)

test-browser: $(READY)  ## Drive the playground and the report in Chromium and Firefox, and run the notebook
	$(BIN)/uv sync --frozen --inexact --group browser --python $(BIN)/python
	$(BIN)/pytest $(BROWSER_TESTS) $(ARGS)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter execute examples/tour.ipynb

test: $(READY)  ## Run the tests
	$(BIN)/pytest -n 2 --dist loadfile $(addprefix --ignore=,$(BROWSER_TESTS) $(WHOLE_RUNS)) $(ARGS)

test-whole: $(READY)  ## Run every experiment with its shapes checked, and work on several devices
	$(BIN)/pytest -n 2 --dist loadfile $(WHOLE_RUNS) $(ARGS)

lint: $(READY)  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)  ## Build the manual and the reference in site/, and fail on any warning
	$(BIN)/uv sync --frozen --inexact --group docs --python $(BIN)/python
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/mkdocs build --strict

wheel-check: $(READY)  ## Build the wheel, install it elsewhere and run it there
	bash .ci/check-wheel

gpu-compile: $(READY)  ## Compile the hot paths for an H100, and hold each to its budget
	bash .ci/gpu-compile

floors: $(READY)  ## Test with the oldest version of each dependency that pyproject.toml allows
	bash .ci/check-floors

frameworks: $(READY)  ## Test with Equinox, Flax, PyTorch, Polars and Optuna, and on the newest JAX
	bash .ci/check-frameworks

faults: $(READY)  ## Plant a fault in each formula, and see that a claim fails
	$(BIN)/python -m tests.faults $(ARGS)

bench: $(READY)  ## Race each hot path against its peers
	$(BIN)/python -m pip install --quiet -r benchmarks/requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps pycanon  # its pins would replace our NumPy
	$(BIN)/python -m benchmarks $(ARGS)

bench-gradcheck: $(READY)  ## Score the gradient checker beside its peers
	$(BIN)/python -m pip install --quiet -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks.gradients $(ARGS)

DEVICE ?= gpu
device-check:  ## On an accelerator's host, with its own Python: installs and downloads nothing
	$(PYTHON) -m benchmarks.accelerator --device $(DEVICE) $(ARGS)

$(READY): pyproject.toml uv.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv sync --frozen --inexact --compile-bytecode --python $(BIN)/python
	touch $@
