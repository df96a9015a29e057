"""SPADE and QFMatch for large mass- and flow-cytometry batches, on GPUs and CPUs.

The public names are listed in ``__init__.pyi``. Each is imported on first use, so that importing the package
probes no device and loads no plotting library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
