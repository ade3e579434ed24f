import json
import resource
import signal
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import surehand
from surehand.datasets.photos import as_text, encode_window
from surehand.datasets.scenes import draw_scene
from surehand.inference import onnx_graph


def limited(limit, amount, *arguments):
    """A command under a cap on memory or on the size of files, and on processor time."""

    def cap():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)  # so that a write fails as on a full disk
        resource.setrlimit(limit, (amount, amount))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    command = [sys.executable, "-B", "-m", "surehand", *map(str, arguments)]
    return subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)


def sideways(image):
    turned = image.rotate(90, expand=True)
    exif = turned.getexif()
    exif[274] = 6
    turned.info["exif"] = exif.tobytes()
    return turned


SAVED_AS = {
    "phone.JPG": sideways,
    "print.jpeg": lambda image: image.convert("CMYK"),
    "grey.png": lambda image: image.convert("L"),
    "deep.tif": lambda image: Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257),
    "palette.PNG": lambda image: image.quantize(256),
    "alpha.png": lambda image: image.convert("RGBA"),
    "étau de table.webp": lambda image: image,
}


def test_ordinary_images_give_the_same_parts(cli, model, scene, tmp_path):
    for name, change in SAVED_AS.items():
        image = change(Image.fromarray(scene.pixels))
        image.save(tmp_path / name, quality=95, exif=image.info.get("exif", b""))
    assert cli("segment", tmp_path, "--out", tmp_path / "out", "--no-pictures")[0] == 0
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["results.json"]
    entries, seen = (
        json.loads((tmp_path / "out/results.json").read_text()),
        model.segment(scene.pixels),
    )
    for name in SAVED_AS:
        found = sorted(
            (e["category_name"], e["bbox"][0]) for e in entries if e["file_name"] == name
        )
        expected = sorted(zip(seen.names, seen.boxes[:, 0], strict=True))
        assert [each[0] for each in found] == [each[0] for each in expected], name
        assert [each[1] for each in found] == pytest.approx([each[1] for each in expected], abs=6)


def test_a_huge_image_is_refused_from_its_header_under_a_memory_cap(tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    data = bytearray((tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", 12_000, 9_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    run = limited(resource.RLIMIT_DATA, 2**31, "segment", tmp_path / "huge.png", "--out", tmp_path)
    assert run.stderr.startswith("surehand: ") and "limit of 80 megapixels" in run.stderr


def test_a_huge_table_is_refused_by_its_size(cli, tmp_path):
    with (tmp_path / "table.csv").open("wb") as file:
        file.truncate(300_000_000)
    errors = cli("forecast", "fit", tmp_path / "table.csv", "--out", tmp_path / "f")[2]
    assert "300 MB, over the limit of 200 MB" in errors


def test_a_full_disk_leaves_the_earlier_results(cli, scene, tmp_path):
    Image.fromarray(scene.pixels).save(tmp_path / "bench.jpg")
    command = ["segment", tmp_path / "bench.jpg", "--out", tmp_path / "out"]
    cli(*command)
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    for more in ([], ["--no-pictures"]):
        run = limited(resource.RLIMIT_FSIZE, 1000, *command, "--seed", 1, *more)
        assert run.returncode == 1 and "Traceback" not in run.stderr and "out/" in run.stderr
        assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_one_model_serves_several_threads():
    model, images = surehand.load(), [draw_scene(n, (200 + 40 * n, 320)).pixels for n in range(4)]

    def work(rgb):
        seen = model.segment(rgb)
        return seen.as_rows(), model.grasps(seen)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, images * 2)) == list(map(work, images)) * 2


def test_cuda_is_asked_for_where_onnx_runtime_has_it(monkeypatch):
    asked, session = [], onnxruntime.InferenceSession

    def noting(path, options, providers):
        asked.append(providers)
        return session(path, options, ["CPUExecutionProvider"])

    offered = ["TensorrtExecutionProvider", onnx_graph.CUDA, onnx_graph.CPU]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: offered)
    monkeypatch.setattr(onnxruntime, "InferenceSession", noting)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: asked.append("libraries"))
    for name, value in {"TORCHELASTIC_RUN_ID": "run", "WORLD_SIZE": "4", "LOCAL_RANK": "3"}.items():
        monkeypatch.setenv(name, value)
    surehand.load()
    options = {"device_id": 3, "cudnn_conv_algo_search": "HEURISTIC"}
    assert asked == ["libraries", [(onnx_graph.CUDA, options), onnx_graph.CPU]] * 2
    surehand.load(device="cpu")
    surehand.load(providers=offered[:1])
    assert asked[4:] == [[onnx_graph.CPU]] * 2 + [offered[:1]] * 2


@pytest.mark.parametrize("seed", range(8))
def test_a_window_is_encoded_as_pycocotools_encodes_its_frame(seed):
    rng, frame = np.random.default_rng(seed), np.zeros((6, 5), bool)
    region = np.s_[seed % 2 * 2 : 6, seed // 4 : 5]
    frame[region] = rng.random(frame[region].shape) < (0, 0.5, 1, 0.8)[seed // 2]
    expected = as_text(coco_mask.encode(np.asfortranarray(frame, np.uint8)))
    assert encode_window(frame[region], region, frame.shape) == expected
