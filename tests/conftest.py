from pathlib import Path

import pytest

import surehand
from surehand.cli import main
from surehand.datasets.scenes import draw_scene, write_scenes

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREHAND_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is not part of the project")
    return SHARED


@pytest.fixture(scope="session")
def model():
    return surehand.load()


@pytest.fixture(scope="session")
def scene():
    return draw_scene(0)


@pytest.fixture(scope="session")
def small_scenes(tmp_path_factory):
    """A COCO data set of 96x128 scenes with one tool each."""
    root = tmp_path_factory.mktemp("scenes")
    write_scenes(root / "train", 24, (96, 128), tools=1)
    write_scenes(root / "test", 7, (96, 128), tools=1, first_seed=100)
    return root


@pytest.fixture(scope="session")
def tiny_rcnn():
    """Options for a Mask R-CNN that trains in seconds and needs no download."""
    network = "--preset r50 --backbone test_resnet --narrow --init random --input-size 96"
    return [*network.split(), "--batch-size", "4"]


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its exit status, stdout and stderr."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
