"""The Numba backend: a k-d tree of SIMD-wide leaves, an exact integer filter, and threads."""
