from . import scenes as scenes
from .formats import describe as describe
from .formats import read_dataset as read_dataset
from .photos import Dataset as Dataset
from .photos import LabelledImage as LabelledImage
