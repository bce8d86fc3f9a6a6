PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
UV := $(BIN)/uv pip install --quiet --compile-bytecode
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadscope
BENCHMARKS ?= scoring split server topk blend neural interfaces tenfold

.PHONY: demo install test test-slow lint bench constraints

demo: install
	$(BIN)/kion demo

install: .venv/.plain

test: .venv/.everything
	$(PYTEST)

test-slow: .venv/.everything .venv-peers/.ready
	$(PYTEST) -m slow --durations 10

lint: .venv/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.everything .venv-peers/.ready
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

# Pins for Python 3.11 to 3.13 on every platform. Those already there stay where they still fit.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed; set PYTHON." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(PIP) uv

.venv/.plain: pyproject.toml constraints.txt | $(BIN)/uv
	$(UV) --python $(BIN)/python --constraint constraints.txt --editable .
	touch $@

# PyTorch comes through pip, whose settings can name a CPU build.
.venv/.everything: pyproject.toml constraints.txt | $(BIN)/uv
	$(PIP) --no-compile torch
	$(UV) --python $(BIN)/python --constraint constraints.txt \
		--editable '.[neural,lightfm,text,postgres,ray,dev]'
	touch $@ .venv/.plain

# RecTools needs NumPy 1, so the peers have an environment of their own.
.venv-peers/.ready: benchmarks/peers/requirements.txt | $(BIN)/uv
	$(PYTHON) -m venv .venv-peers
	$(UV) --python .venv-peers/bin/python --requirement $<
	touch $@
