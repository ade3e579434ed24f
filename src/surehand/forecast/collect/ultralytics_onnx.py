"""A detector in an ONNX file that Ultralytics exported. It needs neither their package nor torch.

| Output | Each detection | From |
|---|---|---|
| (1, 4 + K + extra, N) | centre, size, K scores | YOLOv8 to YOLO12 |
| (1, N, 6 + extra) | corners, score, class | YOLOv10, YOLO26, and any export with `nms=True` |
| (1, N, 5 + K + extra) | centre, size, objectness, K scores | YOLOv5 |
| (1, N, 6) or (1, N, 4 + K) | centre and size in 0..1; score and class, or K scores | RT-DETR |

`extra` holds mask coefficients, keypoints or an angle. Boxes with an angle have centre and size.
"""

import ast
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surehand.errors import SurehandError, briefly
from surehand.inference.onnx_graph import OnnxGraph
from surehand.utils.arrays import Floats, Pixels

MIN_SCORE, NMS_IOU, MAX_DETECTIONS = 0.01, 0.7, 300
PADDING = (114, 114, 114)
DEFAULT_SIZE = 640, 640
INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class UltralyticsOnnx:
    """Call it with an RGB array, for rows of (name, score, box)."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise SurehandError(f"{path}: no such file. Check the path.")
        try:
            self._graph = OnnxGraph(path)
            self._read_description()
            self(np.full((32, 32, 3), PADDING, np.uint8))  # fail now, not after reading every photo
        except Exception as error:  # ONNX Runtime's errors have no narrower common base
            raise SurehandError(
                f"{path} is not a detector as Ultralytics exports them "
                f"({briefly(error.__cause__ or error)}). Export it with `yolo export format=onnx`, "
                "or wrap it in a function and give file.py:function."
            ) from error

    def _read_description(self) -> None:
        session = self._graph.session
        said = session.get_modelmeta().custom_metadata_map
        self._task = said.get("task", "detect")
        if self._task not in ("detect", "segment", "pose", "obb"):
            raise ValueError(f"its task is {self._task}, which gives no boxes")
        (image,) = session.get_inputs()
        if (
            len(image.shape) != 4
            or image.shape[1] == image.shape[2]
            or image.type not in INPUT_TYPES
        ):
            raise ValueError(f"its input is {image.type} {image.shape}, not (1, 3, height, width)")
        # A dynamic export has names in place of sizes.
        usual = (1, int(said.get("channels", 3)), *_literal(said, "imgsz", DEFAULT_SIZE))
        self._shape = [
            n if isinstance(n, int) else u for n, u in zip(image.shape, usual, strict=True)
        ]
        self._type = INPUT_TYPES[image.type]
        names = _literal(said, "names", [])
        self.class_names = list(map(str, names.values() if isinstance(names, dict) else names))
        self._selected = said.get("end2end") == "True" or "'nms': True" in said.get("args", "")
        maker = (said.get("head", "") + said.get("description", "")).lower().replace("-", "")
        self._is_detr = "rtdetr" in maker

    def __call__(self, rgb: Pixels) -> list[tuple[str, float, Floats]]:
        images, scale, offset = self._letterboxed(rgb)
        outputs = self._graph(images)
        (output,) = [each[0].astype(np.float32) for each in outputs if each.ndim == 3][:1]
        coefficients = next((each.shape[1] for each in outputs if each.ndim == 4), 0)
        boxes, scores, labels = self._decoded(output, coefficients)
        if not ((scores > -1e-3) & (scores < 1 + 1e-3)).all():
            raise ValueError("its scores are not in 0..1")
        corners = (boxes - np.tile(offset, 2)) / np.tile(scale, 2)
        likely = scores >= MIN_SCORE
        corners, scores, labels = corners[likely], scores[likely], labels[likely]
        sized = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).tolist()
        kept = cv2.dnn.NMSBoxesBatched(sized, scores.tolist(), labels.tolist(), 0, NMS_IOU)
        corners = corners.clip(0, np.tile(rgb.shape[1::-1], 2))
        return [
            (self._name(labels[n]), min(float(scores[n]), 1), corners[n])
            for n in kept[:MAX_DETECTIONS]
        ]

    def _letterboxed(self, rgb: Pixels) -> tuple[Any, Floats, Floats]:
        """The input, and the scale and offset (x, y) from the frame to it. RT-DETR stretches."""
        batch, channels, height, width = self._shape
        frame, canvas = np.array(rgb.shape[1::-1]), np.array([width, height])
        size = (
            canvas if self._is_detr else (frame * min(canvas / frame)).round().astype(int).clip(1)
        )
        (left, top), (right, bottom) = (canvas - size) // 2, -((size - canvas) // 2)
        small = cv2.resize(rgb, size.tolist())
        padded = cv2.copyMakeBorder(
            small, top, bottom, left, right, cv2.BORDER_CONSTANT, value=PADDING
        )
        if channels == 1:
            padded = cv2.cvtColor(padded, cv2.COLOR_RGB2GRAY)[..., None]
        planes = padded.transpose(2, 0, 1).astype(self._type) / self._type(255)
        return np.repeat(planes[None], batch, 0), size / frame, np.array([left, top])

    def _decoded(self, output: Floats, coefficients: int) -> tuple[Floats, Floats, Any]:
        """Corners (N, 4) in the input's pixels, scores (N,) and labels (N,)."""
        classes, is_oriented = len(self.class_names), self._task == "obb"
        by_column = self._is_by_column(output, coefficients)
        rows = output.T if by_column else output
        # Only a class number is whole in every row.
        selected = not by_column and rows.shape[1] > 5 and len(rows) <= 1000
        selected = (self._selected and not by_column) or (selected and not (rows[:, 5] % 1).any())
        if selected:
            scores, labels = rows[:, 4], rows[:, 5].astype(np.int32)
        else:
            first = 4 if by_column or self._is_detr else 5
            each = rows[:, first : first + classes if classes else rows.shape[1] - coefficients]
            scores = each.max(1) * (rows[:, 4] if first == 5 else 1)
            labels = each.argmax(1).astype(np.int32)
        if selected and not (self._is_detr or is_oriented):
            return rows[:, :4], scores, labels
        centres, sizes = rows[:, :2], rows[:, 2:4]
        if is_oriented:  # the upright box around it
            cos, sin = abs(np.cos(rows[:, -1:])), abs(np.sin(rows[:, -1:]))
            sizes = cos * sizes + sin * sizes[:, ::-1]
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
        return boxes * (np.tile(self._shape[:1:-1], 2) if self._is_detr else 1), scores, labels

    def _is_by_column(self, output: Floats, coefficients: int) -> bool:
        if self._selected or self._is_detr:
            return False
        if self.class_names and len(output) == 4 + len(self.class_names) + coefficients:
            return True
        return len(output) < output.shape[1] and output.shape[1] != 6 + coefficients

    def _name(self, label: int) -> str:
        return self.class_names[label] if self.class_names else str(label)


def _literal(metadata: dict[str, str], key: str, default: Any) -> Any:
    return ast.literal_eval(metadata[key]) if key in metadata else default
