"""Training a network on labelled photos."""

from surehand.network.training.loop import train

__all__ = ["train"]
