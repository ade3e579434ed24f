"""Robot perception that knows when it may be wrong.

Start with `load`, which gives a model that segments photos, or with `Watcher` for a stream.
"""

import lazy_loader

__version__ = "0.3.0"

# __init__.pyi lists the public names. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
