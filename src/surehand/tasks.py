"""Evaluating and calibrating a model that is given by name, or is loaded already."""

import os
from collections.abc import Sequence

from surehand.evaluation import conformal, loop
from surehand.evaluation.conformal import Data
from surehand.evaluation.scores import Evaluation
from surehand.grasping.safe_region import DEFAULT_RISK, Calibration
from surehand.inference.segmenter import Segmenter
from surehand.loading import Folder, load
from surehand.metrics.weighted_fmeasure import Edge
from surehand.utils.arguments import checks_arguments


@checks_arguments
def evaluate(
    model: Segmenter | Folder,
    data: Data,
    samples: int | None = None,
    seed: int = 0,
    edge: Edge = "zero",
    baseline: bool = True,
) -> Evaluation:
    """Scores a model on the data's test split, else its validation split, else all of it.

    Args:
        model: A loaded model, a model folder, a Hub id, or "bundled".
        data: Labelled photos: a folder in any format that `read_dataset` knows, or its result.
        samples: Monte Carlo samples, as for `Segmenter.segment`.
        seed: Of the dropout noise.
        edge: How weighted F pads the image, with "zero" or with a "mirror" image.
        baseline: Also score the pass with dropout off, which doubles the time.

    Returns:
        The scores of the masks, the uncertainty and the grasps.
    """
    return loop.evaluate(_loaded(model), data, samples, seed, edge, baseline)


@checks_arguments
def calibrate(
    model: Segmenter | Folder,
    data: Data | Sequence[Data],
    risk: float = DEFAULT_RISK,
    samples: int | None = None,
    graspable: str | Sequence[str] | None = None,
) -> Calibration:
    """Finds how sure a pixel must be to be grasped, by conformal risk control.

    Args:
        model: A loaded model, a model folder, a Hub id, or "bundled".
        data: Labelled photos that the model was not trained on: a folder, a `Dataset`, or a list
            of them. Each gives its test split, else its validation split, else all its photos.
        risk: The share of a safe region that may lie outside its part, on average over photos.
        samples: Monte Carlo samples, as they will be given to `segment`.
        graspable: The classes to grasp. By default grasp, wrap-grasp, w-grasp, handle and grip.

    Returns:
        A calibration, to write to a file or to assign to `model.calibration`.
    """
    return conformal.calibrate(_loaded(model), data, risk, samples, graspable)


def _loaded(model: Segmenter | Folder) -> Segmenter:
    return load(model) if isinstance(model, str | os.PathLike) else model
