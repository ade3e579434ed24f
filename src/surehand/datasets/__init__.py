"""Labelled photos: reading them in five formats, augmenting them, and drawing synthetic ones."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
