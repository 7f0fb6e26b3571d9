PYTHON ?= python3
BIN := .venv/bin
# Without bytecode, every command starts two seconds later.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt
# The tests start many Python processes, which would each compile every module that was edited.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --quiet

export PATH := $(PATH):$(CURDIR)/.tools/java/bin:$(CURDIR)/.tools/go/bin

.PHONY: demo system test test-embedded test-spark lint bench soak cluster reference constraints

demo: .venv/installed
	@$(BIN)/novapay demo --home novapay-home
	@echo "Each of these commands works after: source .venv/bin/activate"

system:
	@.ci/install-system

test: system .venv/installed-dev
	@.ci/install-emulators
	@.ci/install-gcs
	@$(MAKE) --no-print-directory --jobs 2 --keep-going test-embedded test-spark

# There is one more worker than CI has cores, because some tests wait for servers.
test-embedded: .venv/installed-dev
	$(PYTEST) --numprocesses 3 --dist loadfile --no-loadscope-reorder

# Repeats the tests of single transforms on Apache Spark. A process can have only one engine.
test-spark: .venv/installed-dev
	NOVAPAY_ENGINE=spark $(PYTEST) -m transform --ignore novapay_assets_tests/cloud -p no:cacheprovider

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench soak cluster: .venv/installed-dev
	$(BIN)/python -m novapay_assets_tests.$@

reference: .venv/installed-dev
	$(BIN)/python -m novapay_assets_tests.reference_page

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "uv>=0.8,<1"

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing into .venv; the first time takes a minute or two."
	$(INSTALL) --editable ".[dg]"
	@$(BIN)/python -m compileall -q novapay_assets
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[dev]"
	@$(BIN)/python -m compileall -q novapay_assets
	@touch $@ .venv/installed
