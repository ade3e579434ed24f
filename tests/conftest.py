import logging
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import surehand
from surehand.cli import main
from surehand.datasets.scenes import draw_scene, write_scenes

SHARED = Path(__file__).parents[2] / "shared"

# The same cases on every run and machine, and no verdict that depends on the clock.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREHAND_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def library_logging(monkeypatch):
    """A command takes over the logger, and that must not reach the next test."""
    log = logging.getLogger("surehand")
    monkeypatch.setattr(log, "propagate", True)
    monkeypatch.setattr(log, "handlers", [])
    log.setLevel(logging.NOTSET)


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


@pytest.fixture
def example_folder(code, tmp_path, monkeypatch):
    """An empty working folder for the example `code`, in which torchvision downloads nothing."""
    if "torch" in code or "train(" in code:
        torch = pytest.importorskip("torch")
        from torchvision.models import detection

        stock = detection.maskrcnn_resnet50_fpn

        def small_and_sure(weights):
            """The stock network with random weights that lean to class 1."""
            torch.manual_seed(0)
            sizes = {"min_size": 96, "rpn_post_nms_top_n_test": 3, "num_classes": 2}
            network = stock(weights=None, weights_backbone=None, **sizes)
            network.roi_heads.box_predictor.cls_score.bias.data[1] = 20
            network.roi_heads.mask_predictor.mask_fcn_logits.bias.data[1] = 5
            return network

        monkeypatch.setattr(detection, "maskrcnn_resnet50_fpn", small_and_sure)
    monkeypatch.chdir(tmp_path)
    return tmp_path
