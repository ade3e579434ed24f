import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import numpy as np
import pytest

from surehand import Detection, MergeRules, SurehandError
from surehand.utils.arguments import checks_arguments


@checks_arguments
def call(
    speed: float | None = None,
    out: Path = Path(),
    rules: MergeRules | None = None,
    *,
    edge: Literal["zero", "mirror"] = "zero",
    names: Sequence[str] = (),
):
    return speed, out


@checks_arguments
@dataclass(frozen=True)
class Limits:
    width: float = 0.08


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"speed": (0.1, 0, 0)}, r"`speed` must be one number or None, not \(0\.1, 0, 0\)"),
        ({"speed": "0.5"}, "one number"),
        ({"speed": np.zeros(3)}, "one number"),
        ({"out": None}, "`out` must be a path"),
        ({"rules": {"min_iou": 0.5}}, "a surehand MergeRules"),
        ({"rules": Detection((0, 0, 1, 1), [[1]])}, "a surehand MergeRules"),
        ({"edge": "wrap"}, "'zero' or 'mirror'"),
        ({"names": 3}, "a list"),
    ],
)
def test_a_wrong_type_is_named(arguments, message):
    with pytest.raises(SurehandError, match=message):
        call(**arguments)


@pytest.mark.parametrize("speed", [2, np.float32(2), np.array(2.0)])
def test_whatever_can_work_is_let_through(speed):
    assert call(speed, "out", SimpleNamespace(), names=np.array(["a"])) == (2, Path("out"))


def test_a_dataclass_is_checked_and_stays_one():
    assert pickle.loads(pickle.dumps(replace(Limits(), width=0.1))) == Limits(0.1)
    with pytest.raises(SurehandError, match="`width`"):
        Limits("8 cm")
