"""A program that follows the manual of release 0.2.0 keeps working."""

import inspect
import json
import re
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest

import surehand
from surehand.cli import app

RELEASE = Path(__file__).parent / "release_0_2_0"
NAMES = json.loads((RELEASE / "names.json").read_text())
EXAMPLES = re.findall(
    r"From (\S+):\n\n```python\n(.*?)```", (RELEASE / "examples.md").read_text(), re.DOTALL
)


@pytest.mark.parametrize("name", NAMES["arguments"])
def test_a_name_takes_the_arguments_that_it_took_in_their_order(name):
    found = surehand
    for word in name.split("."):
        if is_dataclass(found) and word in [field.name for field in fields(found)]:
            return
        if word in getattr(found, "__annotations__", ()) or _is_set_on_instances(found, word):
            return
        found = getattr(found, word)
    if before := NAMES["arguments"][name].split():
        now = [each for each in inspect.signature(found).parameters if each != "self"]
        assert now[: len(before)] == before


def _is_set_on_instances(owner, word):
    return inspect.isclass(owner) and word in owner.__init__.__code__.co_names


@pytest.mark.parametrize("command", NAMES["flags"])
def test_a_command_has_the_flags_that_it_had(command):
    options = app.parse_commands(command.split())[1][-1].assemble_argument_collection()
    assert set(NAMES["flags"][command].split()) <= {n for option in options for n in option.names}


@pytest.mark.parametrize("code", [code for _, code in EXAMPLES], ids=[page for page, _ in EXAMPLES])
def test_an_example_runs_unchanged(code, example_folder):
    names = {"__name__": "__main__"}
    exec(code, names)
    if "report" in names:
        names |= {"seen": names["report"].parts, "grasps": names["report"].grasps}
    if "seen" in names:
        seen = names["seen"]
        chance = seen.probability(0)
        assert np.allclose(seen.aleatoric(0) + seen.epistemic(0), chance * (1 - chance), atol=1e-5)
        for grasp in names.get("grasps", []):
            assert seen.mask(grasp.part)[grasp.point[::-1]]
    elif "forecast" in names:
        low, high = names["forecast"].interval
        assert low < high <= 2
    else:
        assert any(example_folder.iterdir())
