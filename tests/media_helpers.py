"""What the tests of images, videos and bags share."""

import logging
from pathlib import Path

import numpy as np
import pytest

MEDIA = Path(__file__).parent / "media"
QUARTERS = np.uint8([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]])
CARD = QUARTERS.repeat(24, 0).repeat(32, 1)


def shows(rgb, expected):
    """True in spite of lossy compression, and false for any turn, flip or swap of colours."""
    return rgb.shape == expected.shape and abs(rgb.astype(int) - expected).mean() < 10


@pytest.fixture(autouse=True)
def warnings_reach_the_test(monkeypatch):
    monkeypatch.setattr(logging.getLogger("surehand"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("surehand"), "handlers", [])
