PYTHON ?= python3
BIN := .venv/bin
# Without bytecode, every command starts two seconds later.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt

BALANCES := select feed, currency, sum(payments) payments, sum(refunds) refunds, sum(chargebacks) chargebacks, \
	sum(fees) fees, sum(payouts) payouts, max_by(closing, business_date) closing \
	from mart_balances where feed in ('adyen', 'paypal') group by feed, currency order by feed, currency

export PATH := $(PATH):$(CURDIR)/.tools/java/bin:$(CURDIR)/.tools/go/bin

.PHONY: demo system test lint bench soak cluster reference constraints

demo: .venv/installed
	$(BIN)/novapay simulate --home novapay-home --days 3
	$(BIN)/novapay run --home novapay-home 2>novapay-home/run.log || { cat novapay-home/run.log; exit 1; }
	@echo
	@$(BIN)/novapay status --home novapay-home
	@echo
	@echo "What the providers took in and paid out, and their last closing balance"
	@$(BIN)/novapay sql --home novapay-home "$(BALANCES)"
	@echo
	@$(BIN)/novapay payouts --home novapay-home
	@echo
	@$(BIN)/novapay report --home novapay-home
	@echo
	@echo "Next, after: source .venv/bin/activate"
	@echo "  dagster dev                  the lineage and its checks, at http://127.0.0.1:3000"
	@echo "  novapay simulate --live      beside it: a file every few seconds, scored as it lands"
	@echo '  novapay sql "select * from mart_daily_totals order by business_date"'

system:
	@.ci/install-system

test: system .venv/installed-dev
	@.ci/install-emulators
	@.ci/install-gcs
	$(BIN)/pytest --quiet --numprocesses 3 --dist loadfile --no-loadscope-reorder
	NOVAPAY_ENGINE=spark $(BIN)/pytest --quiet -m transform --ignore novapay_assets_tests/cloud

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
	$(INSTALL) --editable .
	@$(BIN)/python -m compileall -q novapay_assets
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[dev]"
	@$(BIN)/python -m compileall -q novapay_assets
	@touch $@ .venv/installed
