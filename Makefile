PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# This stays out of .venv: it brings click, which httpx would then import in every benchmark.
LINT_IMPORTS := $(BIN)/uv tool run -q --python $(BIN)/python --from import-linter==2.18 lint-imports

.PHONY: test e2e matrix soak lint demo bench docs pin

test: $(READY)
	$(BIN)/pytest -q -n auto

# Real servers spend most of their time waiting, so files run side by side.
E2E := $(BIN)/pytest -q -n 3 --dist loadfile

e2e: $(READY)
	$(E2E) -m "e2e and not matrix"

matrix: $(READY)
	$(E2E) -m matrix
	SANDBOX_RELEASES=2.11,3.1 $(E2E) -m "e2e and not matrix" tests/e2e/test_story.py tests/e2e/test_clear.py

# Tests are handed out one by one, or a single worker could get all the long ones.
soak: $(READY)
	$(BIN)/pytest -q -n auto --maxschedchunk 1 -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(LINT_IMPORTS) --no-cache --no-logo

demo: $(READY)
	$(BIN)/python -m sandbox.demo $(ARGS)

bench: $(READY)
	$(BIN)/python -m sandbox.bench $(ARGS)

docs: $(READY)
	$(BIN)/python -m tools.settings_reference

pin: $(READY)
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header pyproject.toml -o requirements.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header pyproject.toml --group dev -c requirements.txt --no-annotate -o requirements-dev.txt

$(READY): requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "$$(grep '^uv==' requirements-dev.txt)"
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -r requirements-dev.txt -e .
	touch $@
