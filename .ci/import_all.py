"""Import every module of gpucyto, and find its kernels. Before Python 3.14, that evaluates every annotation."""

import importlib
import pkgutil

import gpucyto
from gpucyto.engine.cuda.source import signatures

for module in pkgutil.walk_packages(gpucyto.__path__, "gpucyto."):
    if module.name != "gpucyto.__main__":
        importlib.import_module(module.name)
assert signatures("Bytes")
