"""The CUDA backend: CuPy arrays around the raw kernels in kernels/."""
