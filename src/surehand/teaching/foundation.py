"""The two frozen foundation models: DINOv2 says what a patch is, and SAM 2 where it ends."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from surehand.errors import SurehandError, briefly
from surehand.utils.arrays import Bools, Floats, Pixels
from surehand.utils.files import replacing

DINOV2 = "facebook/dinov2-small"
SAM2 = "facebook/sam2.1-hiera-tiny"
PATCH = 14  # DINOv2's patch side, in pixels


class FrozenModel:
    """A pretrained model that is loaded on first use, and whose encodings are kept in `cache`.

    `source` is a Hugging Face Hub id or a folder.
    """

    def __init__(self, source: str, cache: Path | None = None, device: str = "cpu") -> None:
        self.source, self.cache, self.device = source, cache, device

    def _encoded(self, rgb: Pixels, encode: Callable[[Tensor], Sequence[Tensor]]) -> list[Tensor]:
        """What `encode` makes of the normalised (1, 3, H, W) image, as float16 on the CPU."""
        key = hashlib.sha256(repr((self.source, rgb.shape)).encode() + rgb.tobytes()).hexdigest()
        path = self.cache / f"{key[:24]}.safetensors" if self.cache else None
        if path and path.exists():
            return [values for _, values in sorted(load_file(path).items())]
        pixels = (rgb / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
        with torch.no_grad():
            batch = torch.from_numpy(pixels).float().permute(2, 0, 1)[None].to(self.device)
            encoded = [values.half().cpu().contiguous() for values in encode(batch)]
        if path:
            with replacing(path) as draft:
                save_file({str(place): values for place, values in enumerate(encoded)}, draft)
        return encoded


@contextmanager
def downloading(source: str) -> Iterator[None]:
    """Keeps transformers quiet while it loads a model, and says what to do if it cannot."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        raise SurehandError(
            f"The teacher {source} could not be loaded ({briefly(error)}). Check the connection "
            f"to huggingface.co. Or run `hf download {source}` on a machine that has one, copy its "
            "~/.cache/huggingface folder to this machine, and set HF_HUB_OFFLINE=1."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


class PatchEncoder(FrozenModel):
    """DINOv2's description of each 14x14 patch of an image."""

    @cached_property
    def model(self) -> Any:
        with downloading(self.source):
            model: Any = transformers.AutoModel.from_pretrained(self.source)
        return model.to(self.device)

    def features(self, rgb: Pixels, long_side: int) -> Floats:
        """(h, w, C) float16 features, whose grid spans the image scaled to `long_side` pixels."""
        scale = long_side / max(rgb.shape[:2])
        rows, columns = (max(1, round(side * scale / PATCH)) for side in rgb.shape[:2])

        def encode(batch: Tensor) -> list[Tensor]:
            layers = self.model(batch, output_hidden_states=True).hidden_states
            # The last layer knows what a thing is; an earlier one is sharper about its parts.
            chosen = [layers[2 * len(layers) // 3], layers[-1]]
            return [torch.cat([self.model.layernorm(each[0, 1:]) for each in chosen], -1)]

        (tokens,) = self._encoded(scaled_to(rgb, rows * PATCH, columns * PATCH), encode)
        return tokens.numpy().reshape(rows, columns, -1)


@dataclass(frozen=True)
class Prompt:
    """Where one thing is, in pixels: its box (x1, y1, x2, y2), and (x, y) points on and off it."""

    box: Floats
    inside: Floats = field(default_factory=lambda: np.empty((0, 2)))
    outside: Floats = field(default_factory=lambda: np.empty((0, 2)))

    def moved(self, scale: Floats, shift: Floats) -> Prompt:
        """The prompt after scaling and then shifting its image; both are (x, y)."""
        corners = self.box.reshape(2, 2) * scale + shift
        return Prompt(corners.ravel(), self.inside * scale + shift, self.outside * scale + shift)


@dataclass(frozen=True)
class Outline:
    """An (H, W) mask, and SAM 2's own estimate of its IoU with the truth."""

    mask: Bools
    quality: float


class Outliner(FrozenModel):
    """SAM 2's outlines.

    It runs at 448 pixels, which its attention windows divide evenly, at a fifth of the cost of
    its native 1024. Crops around the objects make up for the lower resolution.
    """

    SIDE = 448

    @cached_property
    def model(self) -> Any:
        with downloading(self.source):
            config: Any = transformers.Sam2Config.from_pretrained(self.source)
            config.prompt_encoder_config.image_size = self.SIDE
            sizes = [[self.SIDE // stride] * 2 for stride in (4, 8, 16)]
            config.vision_config.backbone_feature_sizes = sizes
            model: Any = transformers.Sam2Model.from_pretrained(self.source, config=config)
        return model.to(self.device)

    def outline(self, rgb: Pixels, prompts: Sequence[Prompt]) -> list[Outline]:
        """One outline for each prompt, at the size of the image."""
        return self._outline_tiles([rgb], [prompts], 1)[0]

    def outline_crops(
        self, crops: Sequence[Pixels], prompts: Sequence[Sequence[Prompt]]
    ) -> list[list[Outline]]:
        """`outline` for each of many close crops. Four at a time share one pass of the encoder."""
        return [
            outlines
            for first in range(0, len(crops), 4)
            for outlines in self._outline_tiles(
                crops[first : first + 4], prompts[first : first + 4], 2
            )
        ]

    def _outline_tiles(
        self, images: Sequence[Pixels], prompts: Sequence[Sequence[Prompt]], across: int
    ) -> list[list[Outline]]:
        if not any(prompts):
            return [[] for _ in images]
        side = self.SIDE // across
        corners = [side * np.array(divmod(place, across))[::-1] for place in range(len(images))]
        mosaic = np.zeros((self.SIDE, self.SIDE, 3), np.uint8)
        for rgb, (x, y) in zip(images, corners, strict=True):
            mosaic[y : y + side, x : x + side] = scaled_to(rgb, side, side)
        encoded = self._encoded(mosaic, lambda batch: self.model.get_image_embeddings(batch))
        embeddings = [values.float().to(self.device) for values in encoded]

        outlines: list[list[Outline]] = []
        for rgb, asked, corner in zip(images, prompts, corners, strict=True):
            size = rgb.shape[1], rgb.shape[0]
            x, y = corner // 4  # the logits have a stride of 4
            outlines.append([])
            for prompt in asked:
                moved = prompt.moved(side / np.array(size), corner)
                logits, quality = self._decode(embeddings, moved)
                tile = logits[y : y + side // 4, x : x + side // 4]
                outlines[-1].append(Outline(cv2.resize(tile, size) > 0, quality))
        return outlines

    @torch.no_grad()
    def _decode(self, embeddings: list[Tensor], prompt: Prompt) -> tuple[Floats, float]:
        inputs = {"input_boxes": torch.from_numpy(prompt.box).float()[None, None]}
        if labels := [1] * len(prompt.inside) + [0] * len(prompt.outside):
            points = np.concatenate([prompt.inside, prompt.outside])
            inputs["input_points"] = torch.from_numpy(points).float()[None, None]
            inputs["input_labels"] = torch.tensor(labels)[None, None]
        on_device = {name: values.to(self.device) for name, values in inputs.items()}
        output = self.model(image_embeddings=embeddings, multimask_output=False, **on_device)
        return output.pred_masks[0, 0, 0].cpu().numpy(), output.iou_scores.item()


def scaled_to(rgb: Pixels, height: int, width: int) -> Pixels:
    """Resized, by area when shrinking and smoothly when enlarging."""
    shrinking = height * width < rgb.shape[0] * rgb.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
    return cv2.resize(rgb, (width, height), interpolation=method)
