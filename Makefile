PYTHON ?= python3
# The demo has an environment of its own, which shows that a plain install needs no torch.
PLAIN := .venv-plain
FULL := .venv
LOWEST := .venv-lowest

.PHONY: demo test test-lowest docs bundled

demo: $(PLAIN)/.installed
	$(PLAIN)/bin/surehand demo

test: $(FULL)/.installed
	$(FULL)/bin/ruff check .
	$(FULL)/bin/ruff format --check .
	$(FULL)/bin/lint-imports
	$(FULL)/bin/mypy
	$(FULL)/bin/pytest

# The tests that need no torch, on the oldest release of each dependency that pyproject.toml allows.
NEED_TORCH := tests/test_network.py tests/test_rcnn.py tests/test_training.py tests/test_stored.py
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest $(addprefix --ignore=,$(NEED_TORCH))

docs: $(FULL)/.installed
	$(FULL)/bin/mkdocs build --strict

# Renders, labels and trains the bundled model: make bundled DATA=the-folder-of-photos-and-scans
bundled: $(FULL)/.installed
	$(FULL)/bin/pip install --quiet "mitsuba>=3.9" trimesh
	PATH=$(abspath $(FULL))/bin:$$PATH recipes/household/build.sh $(DATA) runs/household

$(PLAIN)/.installed: pyproject.toml
	$(PYTHON) -m venv $(PLAIN)
	$(PLAIN)/bin/pip install --quiet --editable .
	touch $@

$(FULL)/.installed: pyproject.toml constraints.txt tests/ros-requirements.txt
	$(PYTHON) -m venv $(FULL)
	$(FULL)/bin/pip install --quiet --constraint constraints.txt --editable ".[train,bags,dev,docs]" \
		--requirement tests/ros-requirements.txt
	touch $@

$(LOWEST)/.installed: pyproject.toml | $(FULL)/.installed
	$(PYTHON) -m venv --clear $(LOWEST)
	$(FULL)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct \
		--only-binary :all: --no-binary surehand \
		--editable ".[bags]" "hypothesis>=6.100" "pytest>=8"
	touch $@
