# Every target sets up .venv first, with the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
JS_READY := node_modules/.ready

.PHONY: install demo test benchmark cuda

install: $(READY)

$(READY): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[dev]"
	touch $@

$(JS_READY): package-lock.json
	npm ci --no-audit --no-fund
	touch $@

demo: $(READY)
	$(BIN)/muraldata demo

test: $(READY) $(JS_READY)
	npm run --silent check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -q -n 2 --dist loadfile

benchmark: $(READY)
	$(BIN)/python benchmarks/run.py

cuda: $(READY)
	$(BIN)/pytest -q -m cuda
	$(BIN)/python benchmarks/run.py --device cuda lines training
