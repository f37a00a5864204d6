VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/installed

demo: .venv/installed
	$(BIN)/oodcast run demo --out runs/demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint docker/Dockerfile

# The environment is emptied when the version changes, since its packages were built for the other one.
.venv/python-$(VERSION):
	@$(PYTHON) -V 2>/dev/null | grep -q '^Python $(VERSION)\.' || { \
	    echo "oodcast needs Python $(VERSION), and '$(PYTHON)' is missing or is another version."; \
	    echo "Without root: 'uv python install $(VERSION)', or 'conda create -n py -c conda-forge python=$(VERSION)'."; \
	    echo "Then put python$(VERSION) on the PATH, or run 'make PYTHON=/path/to/python$(VERSION)'."; \
	    exit 1; } >&2
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/installed: .venv/python-$(VERSION) pyproject.toml
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
