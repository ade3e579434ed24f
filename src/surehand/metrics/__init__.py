"""Scores for segmentation and for its uncertainty, as plain functions on arrays."""

from surehand.metrics.calibration import Reliability, ace, reliability
from surehand.metrics.mask_quality import MaskQuality, pmq
from surehand.metrics.ranking import auroc
from surehand.metrics.sparsification import ause, sparsification
from surehand.metrics.weighted_fmeasure import weighted_f

__all__ = [
    "MaskQuality",
    "Reliability",
    "ace",
    "auroc",
    "ause",
    "pmq",
    "reliability",
    "sparsification",
    "weighted_f",
]
