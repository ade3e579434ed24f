"""Labelled photos: reading them in five formats, augmenting them, and drawing synthetic ones."""

from surehand.datasets.formats import describe, read_dataset
from surehand.datasets.photos import Dataset, LabelledImage

__all__ = ["Dataset", "LabelledImage", "describe", "read_dataset"]
