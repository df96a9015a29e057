"""Building kernel source against the shim, and launching it."""

import atexit
import ctypes
import re
import shutil
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
COMPILE = ["g++", "-std=c++17", "-O2", "-fPIC", "-fno-strict-aliasing", "-ffp-contract=off", f"-I{HERE}"]
HOOKED = [
    "-fsanitize=kernel-address,bounds",
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-stack=0",
    "--param=asan-globals=0",
]
SOME_SHARED = "__shared__ int unused;"  # the shim looks for the section, which some kernels do not need
ONE_LAUNCH_AT_A_TIME = threading.Lock()


class KernelFault(RuntimeError):
    pass


@cache
def _shim():
    folder = Path(tempfile.mkdtemp(prefix="gpucyto-emulator-"))
    atexit.register(shutil.rmtree, folder)
    subprocess.run([*COMPILE, "-c", HERE / "shim.cpp", "-o", folder / "shim.o"], check=True)
    return folder / "shim.o"


@cache
def build(source):
    kernels = re.findall(r"^KERNEL (\w+)", source, re.MULTILINE)
    entries = "".join(f'extern "C" void run_{name}(void** v) {{ call({name}, v); }}\n' for name in kernels)
    stem = Path(tempfile.mkdtemp(dir=_shim().parent)) / "kernels"
    stem.with_suffix(".cpp").write_text(f'#include "shim.h"\n{SOME_SHARED}\n{source}\n{entries}')
    subprocess.run([*COMPILE, *HOOKED, "-c", f"{stem}.cpp", "-o", f"{stem}.o"], check=True)
    subprocess.run(["g++", "-shared", "-Wl,-Bsymbolic", f"{stem}.o", _shim(), "-o", f"{stem}.so"], check=True)
    library = ctypes.CDLL(f"{stem}.so")
    library.launch.restype = ctypes.c_char_p
    return library


def launch(library, kernel, grid, block, arguments, backwards):
    """`arguments` are NumPy arrays, passed as pointers, and NumPy scalars, passed as their bytes."""
    grid_x, grid_y = (*grid, 1)[:2]
    assert 1 <= grid_x < 2**31
    assert 1 <= grid_y <= 65535
    assert 1 <= block[0] <= 1024
    arrays = [value for value in arguments if isinstance(value, np.ndarray)]
    ranges = np.array([(array.ctypes.data, array.ctypes.data + array.nbytes) for array in arrays], np.uint64)
    raw = [np.uint64(value.ctypes.data) if isinstance(value, np.ndarray) else value for value in arguments]
    cells = [ctypes.create_string_buffer(value.tobytes().ljust(8, b"\xee")) for value in raw]
    values = (ctypes.c_void_p * len(cells))(*map(ctypes.addressof, cells))
    with ONE_LAUNCH_AT_A_TIME:
        fault = library.launch(
            library[f"run_{kernel}"], values, ranges.ctypes, len(ranges), grid_x, grid_y, block[0], backwards
        )
    if fault:
        raise KernelFault(f"{kernel}: {fault.decode()}")
