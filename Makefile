VENV := .venv
PYTHON ?= python3
UV := build/uv/bin/uv --quiet
INSTALL := $(UV) pip install --constraint constraints.txt --python
# uv installs no bytecode, so each process of a test would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
# Gives another environment the wheel that users would get.
INSTALL_WHEEL = $(UV) pip install --reinstall --no-deps build/wheel/*.whl --python
# These hold chat templates and tokenizers to test with.
FOR_THEIR_FILES := trl==1.21.1 mistral-common==1.13.2 llama-models==0.3.0
# constraints.txt pins the first two.
TRAINERS := datasets transformers torch==2.16.0 accelerate==1.16.0 torchdata==0.11.0 megatron-core==0.21.0
# Quick ones that reach every dependency, and need none of the libraries that we compare with.
LOWEST_TESTS := tests/kernels/test_short_text.py tests/cli tests/transforms/test_public_transforms.py \
	tests/readers/test_formats.py tests/rows/chat/test_jobs.py tests/runners/test_cluster.py \
	tests/pipelines/test_report.py tests/dataset/test_version_1.py \
	$(addprefix tests/tokenizers/,trainers/test_unigram.py models/test_library_engines.py \
		formats/test_folder.py formats/test_hub.py)

.PHONY: demo test test-bounds test-lowest test-torch lint benchmark constraints wheel

# Not through the script `beamtok`, which a parallel target may be installing again.
demo: $(VENV)/.core
	$(VENV)/bin/python -m beamtok run examples/sample -o out/demo --vocab-size 2000
	$(VENV)/bin/python -m beamtok encode --tokenizer out/demo/tokenizer "The river came back. नदी लौट आई।"

test: $(VENV)/.dev
	$(VENV)/bin/python -m pytest

test-bounds: $(VENV)/.dev
	NUMBA_BOUNDSCHECK=1 $(VENV)/bin/python -m pytest tests/kernels tests/tokenizers/test_sentences.py

test-lowest: build/lowest/ready wheel
	$(INSTALL_WHEEL) build/lowest
	build/lowest/bin/python -m pytest $(LOWEST_TESTS)

test-torch: build/torch/ready wheel
	$(INSTALL_WHEEL) build/torch
	CUDA_VISIBLE_DEVICES= BEAMTOK_TORCH=1 build/torch/bin/python -m pytest tests/torch

lint: $(VENV)/.dev
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

ifeq ($(and $(CORPORA),$(QWEN_RANKS)),)
benchmark:
	$(error Run `make benchmark CORPORA=FOLDER QWEN_RANKS=FILE`. docs/speed.md says what they hold)
else
benchmark: $(VENV)/.dev
	$(VENV)/bin/python -m benchmarks $(CORPORA) $(QWEN_RANKS) $(if $(QUICK),--quick)
endif

# Pins whatever is newest today.
constraints:
	$(PYTHON) -m venv --clear build/pinning
	build/pinning/bin/python -m pip install --quiet ".[test,lint]" uv
	build/pinning/bin/python -m pip freeze --exclude beamtok > constraints.txt

# From a copy, since setuptools writes into its source folder and packs what earlier builds left.
wheel: build/uv/ready
	rm -rf build/wheel
	mkdir build/wheel
	cp -R beamtok pyproject.toml setup.py README.md LICENSE build/wheel
	$(UV) build --python build/uv --wheel --out-dir build/wheel build/wheel

$(VENV)/.core: pyproject.toml build/uv/ready
	$(UV) venv --clear --python build/uv $(VENV)
	$(INSTALL) $(VENV) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(INSTALL) $(VENV) --editable ".[test,lint]"
	$(INSTALL) $(VENV) --no-deps $(FOR_THEIR_FILES)
	touch $@

build/uv/ready: constraints.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint constraints.txt uv
	touch $@

# The oldest version that pyproject.toml allows of each dependency.
build/lowest/ready: pyproject.toml build/uv/ready
	$(UV) venv --clear --python build/uv $(@D)
	$(UV) pip install --python $(@D) --resolution lowest-direct -r pyproject.toml --extra hf 'pytest>=8'
	touch $@

build/torch/ready: pyproject.toml constraints.txt build/uv/ready
	$(UV) venv --clear --python build/uv $(@D)
	$(INSTALL) $(@D) -r pyproject.toml pytest $(TRAINERS)
	touch $@

include tests/remote/remote.mk
