PYTHON ?= python3
# The demo has an environment of its own, which shows that a plain install needs no torch.
PLAIN := .venv-plain
FULL := .venv

.PHONY: demo test

demo: $(PLAIN)/.installed
	$(PLAIN)/bin/surehand demo

test: $(FULL)/.installed
	$(FULL)/bin/ruff check .
	$(FULL)/bin/ruff format --check .
	$(FULL)/bin/mypy
	$(FULL)/bin/pytest

$(PLAIN)/.installed: pyproject.toml
	$(PYTHON) -m venv $(PLAIN)
	$(PLAIN)/bin/pip install --quiet --editable .
	touch $@

$(FULL)/.installed: pyproject.toml constraints.txt tests/ros-requirements.txt
	$(PYTHON) -m venv $(FULL)
	$(FULL)/bin/pip install --quiet --constraint constraints.txt --editable ".[train,bags,dev]" \
		--requirement tests/ros-requirements.txt
	touch $@
