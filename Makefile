PYTHON ?= python3
# The demo has an environment of its own, which shows that a plain install needs no torch.
PLAIN := .venv-plain
FULL := .venv

BUNDLED := src/surehand/bundled

.PHONY: demo test bundled

demo: $(PLAIN)/.installed
	$(PLAIN)/bin/surehand demo

test: $(FULL)/.installed
	$(FULL)/bin/ruff check .
	$(FULL)/bin/ruff format --check .
	$(FULL)/bin/lint-imports
	$(FULL)/bin/mypy
	$(FULL)/bin/pytest

# What depends on the bundled weights: make bundled DATA=the-folder-with-tools-and-backgrounds
bundled: $(FULL)/.installed
	$(FULL)/bin/surehand forecast collect $(DATA)/tools/train --scenes 4 \
		--backgrounds $(DATA)/backgrounds/train --out runs/bundled.csv --overwrite
	$(FULL)/bin/surehand forecast fit runs/bundled.csv --out $(BUNDLED)/forecaster --overwrite
	mv $(BUNDLED)/forecaster/report.html runs/bundled.html
	rm -f $(BUNDLED)/tools/calibration.json
	$(FULL)/bin/surehand calibrate $(DATA)/tools/calibration --model $(BUNDLED)/tools

$(PLAIN)/.installed: pyproject.toml
	$(PYTHON) -m venv $(PLAIN)
	$(PLAIN)/bin/pip install --quiet --editable .
	touch $@

$(FULL)/.installed: pyproject.toml constraints.txt tests/ros-requirements.txt
	$(PYTHON) -m venv $(FULL)
	$(FULL)/bin/pip install --quiet --constraint constraints.txt --editable ".[train,bags,dev]" \
		--requirement tests/ros-requirements.txt
	touch $@
