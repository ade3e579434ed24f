"""Labelled photos: reading them in five formats, augmenting them, and drawing synthetic ones."""

from surehand.datasets.photos import Dataset, Photo
from surehand.datasets.recognition import describe, read_dataset

__all__ = ["Dataset", "Photo", "describe", "read_dataset"]
