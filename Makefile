VENV := .venv
PYTHON ?= python3
INSTALL := $(VENV)/bin/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-bounds lint benchmark constraints

demo: $(VENV)/.core
	$(VENV)/bin/beamtok run examples/sample -o out/demo --vocab-size 2000
	$(VENV)/bin/beamtok encode --tokenizer out/demo/tokenizer "The river came back. नदी लौट आई।"

test: $(VENV)/.test
	$(VENV)/bin/python -m pytest

test-bounds: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 $(VENV)/bin/python -m pytest tests/kernels tests/tokenizers/test_sentences.py

lint: $(VENV)/.test $(VENV)/.lint
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

benchmark: $(VENV)/.test
	$(VENV)/bin/python -m benchmarks $(CORPORA) $(QWEN_RANKS)

# Pins whatever is newest today.
constraints:
	$(PYTHON) -m venv --clear build/pinning
	build/pinning/bin/python -m pip install --quiet ".[test,lint]"
	build/pinning/bin/python -m pip freeze --exclude beamtok > constraints.txt

$(VENV)/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.core
	$(INSTALL) --editable ".[$*]"
	touch $@

include tests/remote/remote.mk
