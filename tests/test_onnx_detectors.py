"""Graphs with the inputs, outputs and metadata of Ultralytics' exports, and a fixed answer."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from surehand import SurehandError
from surehand.forecast.collect.detectors import open_detector

onnx = pytest.importorskip("onnx")

NAMES = "{0: 'cup', 1: 'stop sign', 2: 'it\\'s'}"
# A 128x64 frame is halved into the 64x64 input, below 16 rows of padding.
BOX, CENTRED, CORNERS = [20, 8, 60, 40], [20, 28, 20, 16], [10, 20, 30, 36]


def export(path, output, protos=False, shape=(1, 3, 64, 64), kind=np.float32, **metadata):
    """Its output is multiplied by the input's maximum, rounded up: 1 if that is scaled rightly."""
    make, arrays = onnx.helper, {"fixed": np.array([output], kind)}
    arrays |= {"output1": np.zeros((1, 32, 4, 4), kind)} if protos else {}
    nodes = [
        make.make_node("ReduceMax", ["images"], ["top"], keepdims=0),
        make.make_node("Ceil", ["top"], ["scale"]),
        make.make_node("Mul", ["fixed", "scale"], ["output0"]),
    ]
    element = make.np_dtype_to_tensor_dtype(np.dtype(kind))
    graph = make.make_graph(
        nodes,
        "detector",
        [make.make_tensor_value_info("images", element, shape)],
        [make.make_tensor_value_info(f"output{n}", element, None) for n in range(1 + protos)],
        [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8)
    make.set_model_props(model, {k: v for k, v in ({"names": NAMES} | metadata).items() if v})
    onnx.save(model, path)
    return path


def rows(*first, count=84):
    return np.vstack([first, np.zeros((count - len(first), len(first[0])))])


RAW = [*CENTRED, 0.1, 0.9, 0.2]
LAYOUTS = {
    "v8": (rows(RAW, [21, 28, 20, 16, 0, 0.6, 0]).T, {}),
    "v8, half precision": (rows(RAW).T, {"kind": np.float16}),
    "v8, dynamic": (rows(RAW).T, {"shape": ("batch", 3, "height", "width"), "imgsz": "[64, 64]"}),
    "v8-seg": (rows(RAW + [3] * 32).T, {"protos": True, "task": "segment"}),
    "v8-pose": (rows(RAW + [40] * 6).T, {"task": "pose"}),
    "v8-obb": (rows([20, 28, 16, 20, 0.1, 0.9, 0.2, np.pi / 2]).T, {"task": "obb"}),
    "26": (rows([*CORNERS, 0.9, 1], count=300), {"end2end": "True"}),
    "26-seg": (rows([*CORNERS, 0.9, 1] + [3] * 32), {"protos": True, "end2end": "True"}),
    "v10": (rows([*CORNERS, 0.9, 1], count=300), {}),
    "nms": (rows([*CORNERS, 0.9, 1], count=2), {"args": "{'nms': True}"}),
    "v5": (rows([*CENTRED, 0.95, 0.1, 0.9 / 0.95, 0.2], count=252), {}),
    "rtdetr": (rows([40 / 128, 24 / 64, 40 / 128, 0.5, 0.9, 1]), {"head": "RTDETRDecoder"}),
    "older rtdetr": (
        rows([40 / 128, 24 / 64, 40 / 128, 0.5, 0.1, 0.9, 0.2]),
        {"description": "Ultralytics rt-detr-l model"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_detection(tmp_path, layout):
    output, options = LAYOUTS[layout]
    detector = open_detector(export(tmp_path / "best.onnx", output, **options), "Stop Sign")
    (found,) = detector(np.full((64, 128, 3), 200, np.uint8))
    assert found.name == "stop sign" and found.score == pytest.approx(0.9, abs=1e-3)
    assert found.box == pytest.approx(BOX, abs=0.01)


def test_classes_without_names_are_numbered(tmp_path):
    path = export(tmp_path / "best.onnx", rows(RAW + [3] * 32).T, protos=True, names="")
    assert [found.name for found in open_detector(path)(np.ones((64, 64, 3), "u1"))] == ["1"]


def test_a_file_that_is_no_detector_is_explained(tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    (tmp_path / "best.pt").write_bytes(b"PK\x03\x04\x80")
    for path, message in {
        tmp_path / "text.onnx": "not a detector as Ultralytics exports them",
        tmp_path / "absent.onnx": "no such file",
        tmp_path / "best.pt": "yolo export format=onnx",
        export(tmp_path / "a.onnx", [0.2, 0.8], task="classify"): "its task is classify",
        export(tmp_path / "b.onnx", 9 * rows(RAW).T): r"scores are not in 0\.\.1",
    }.items():
        with pytest.raises(SurehandError, match=message):
            open_detector(path)


def test_collecting_from_an_onnx_file_needs_no_torch(tmp_path):
    Image.new("RGB", (128, 64), "grey").save(tmp_path / "photo.png")
    export(tmp_path / "best.onnx", rows(RAW).T)
    code = (
        "import sys, surehand; options = surehand.CollectOptions(scenes=1);"
        "assert surehand.collect_table('photo.png', 't.csv', 'best.onnx', options) >= 4;"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
