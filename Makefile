# Each target does its own set-up, into .venv/. It needs only Python 3.11 or later.
UV := $(shell command -v uv || echo .uv/bin/uv)
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraints versions.txt

.PHONY: demo test coverage docs lint format generated wheel install develop

demo: install
	@$(BIN)/cytovi-workflow run .

test: develop
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

coverage:
	$(MAKE) test PYTEST_ARGS="--cov $(PYTEST_ARGS)"

# Runs the tutorial's notebook too. A broken link is an error.
docs: develop
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . site/html -d site/cache

lint: develop
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint
	$(BIN)/lint-imports
	$(BIN)/mypy

format: develop
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/snakefmt Snakefile workflow/rules

# versions.txt and envs/ follow pyproject.toml; the key reference and the schema, the config models.
generated: install
	$(BIN)/python tools/pins.py $(UV)
	$(BIN)/python tools/config_reference.py

wheel: develop
	$(BIN)/python -m hatchling build --target wheel

install: .venv/installed
develop: .venv/developed

.venv/installed: pyproject.toml versions.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/developed: .venv/installed
	$(INSTALL) --editable . --requirements pyproject.toml --all-extras --group dev
	touch $@

# uv finds a Python that scvi-tools supports, or else downloads one.
$(BIN)/python: | $(UV)
	$(UV) venv --quiet .venv

.uv/bin/uv:
	python3 -m pip install --quiet --target .uv 'uv>=0.14,<0.15'
