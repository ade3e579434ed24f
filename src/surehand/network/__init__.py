"""Everything that needs torch: architectures, losses, training and export."""

from surehand.network import training

__all__ = ["training"]
