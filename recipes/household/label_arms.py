"""Cut-outs of real arms: SAM 2's outline around a stroke from the shoulder to the hand."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from recipes.household.label_boxes import Stroke, outline_strokes
from surehand.teaching.foundation import Outliner
from surehand.utils.arrays import Pixels


def cut_out_arms(strokes: Sequence[Stroke], outliner: Outliner) -> list[Pixels]:
    """An RGBA image for each stroke, turned so that the arm reaches from left to right."""
    cut_outs = []
    for (_, _, points), (arm, mask) in zip(
        strokes, outline_strokes(strokes, outliner), strict=True
    ):
        alpha = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.8)
        alpha = (255 * np.clip(2.5 * alpha - 1, 0, 1)).astype(np.uint8)  # no rim of the old ground
        right, down = points[-1] - points[0]
        turned = Image.fromarray(np.dstack([arm.crop, alpha])).rotate(
            np.degrees(np.arctan2(down, right)), Image.Resampling.BICUBIC, expand=True
        )
        cut_outs.append(np.asarray(turned.crop(turned.getbbox())))
    return cut_outs
