PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCHMARKS ?= kernel first_run decoding review pitch pipeline scale reading buckets encoders dialogue alignment voices cutting augmentation archives

.PHONY: demo test bench

demo: $(VENV)/.core
	$(BIN)/python examples/recordings.py demo-recordings
	$(BIN)/melmill build demo-recordings demo --cut silence -f whisper -f pitch:grid=whisper
	$(BIN)/melmill report demo

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadfile

# One at a time, on an idle machine. A pinned OpenBLAS kernel would slow the peers.
bench: $(VENV)/.dev
	for name in $(BENCHMARKS); do \
		env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/$$name.py || exit; \
	done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "melmill needs Python 3.11+: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@ $(VENV)/.core
