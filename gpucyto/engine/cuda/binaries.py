"""Compiled kernels, kept on disk beside CuPy's own, since NVRTC takes seconds."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import xxhash

from gpucyto.engine.cuda.source import OPTIONS

DIGEST_BYTES = 16


def binary_of(cupy: Any, source: str) -> bytes:
    """A file begins with a digest of the rest, so a damaged one is compiled again. So is any that cannot be kept."""
    identity = (source, OPTIONS, cupy.cuda.Device().compute_capability, cupy.cuda.nvrtc.getVersion(), cupy.__version__)
    folder = Path(os.environ.get("CUPY_CACHE_DIR") or "~/.cupy/kernel_cache").expanduser()
    path = folder / f"gpucyto-{xxhash.xxh3_128_hexdigest(repr(identity).encode())}.cubin"
    with suppress(OSError):
        kept = path.read_bytes()
        if kept[:DIGEST_BYTES] == xxhash.xxh3_128_digest(kept[DIGEST_BYTES:]):
            return kept[DIGEST_BYTES:]

    # cupy.RawKernel would add -ftz=true, which flushes subnormal numbers and so breaks the contract.
    binary, _ = cupy.cuda.compiler.compile_using_nvrtc(source, OPTIONS)
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(xxhash.xxh3_128_digest(binary) + binary)
        Path(file.name).replace(path)  # in one step, for other processes that look
    return bytes(binary)
