# ONNX Runtime has no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
# The demo has an environment of its own, which shows that a plain install needs no torch.
PLAIN := .venv-plain
FULL := .venv

.PHONY: demo test docs bundled

demo: $(PLAIN)/.installed
	$(PLAIN)/bin/surehand demo

# One test downloads a backbone. An inherited timeout of over 24 days would overflow in httpcore2.
test: export HF_HUB_ETAG_TIMEOUT = 3600
test: $(FULL)/.installed
	$(FULL)/bin/ruff check .
	$(FULL)/bin/ruff format --check .
	$(FULL)/bin/lint-imports
	$(FULL)/bin/mypy
	OMP_NUM_THREADS=1 $(FULL)/bin/pytest --numprocesses 2 --dist loadfile

docs: $(FULL)/.installed
	$(FULL)/bin/mkdocs build --strict

# Renders, labels and trains the bundled model: make bundled DATA=the-folder-of-photos-and-scans
bundled: $(FULL)/.installed
	$(FULL)/bin/pip install --quiet "mitsuba>=3.10" trimesh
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
