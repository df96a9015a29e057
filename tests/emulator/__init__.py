"""A stand-in for CuPy that runs the real kernel source on the CPU."""

from .strict_cupy import KernelFault, make_cupy

__all__ = ["KernelFault", "make_cupy"]
