"""The part of CuPy that the backend uses, as strict as CuPy about mixing host and device arrays."""

import threading
from collections import Counter
from types import ModuleType, SimpleNamespace

import numpy as np

from .build import KernelFault, build, launch

__all__ = ["KernelFault", "make_cupy"]

FUNCTIONS = """abs arange argsort ascontiguousarray bincount clip concatenate flatnonzero full isfinite rint
searchsorted sort take_along_axis where zeros"""
METHODS = {"astype", "max", "min", "reshape", "sum", "take", "view", "any"}

TRAFFIC = Counter()  # bytes "up" to the card and "down" from it, "waits" for it, and CuPy's "operations" on it


class OutOfMemoryError(MemoryError):
    pass


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values):
        self._values = np.asarray(values)

    def get(self):
        TRAFFIC.update(down=self._values.nbytes, waits=1)
        return self._values.copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get().")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        assert method == "__call__"
        return _on_device(ufunc)(*inputs, **options)

    def __getattr__(self, name):
        if name in {"shape", "dtype", "ndim", "size", "flags"}:
            return getattr(self._values, name)
        if name in METHODS:
            return _on_device(getattr(self._values, name))
        if name == "T":
            return DeviceArray(self._values.T)
        raise AttributeError(name)

    def __getitem__(self, index):
        TRAFFIC.update(waits=_is_mask(index), operations=isinstance(index, DeviceArray))
        return DeviceArray(self._values[_unwrap(index)])

    def __setitem__(self, index, values):
        TRAFFIC.update(waits=_is_mask(index), operations=1)
        self._values[_unwrap(index)] = _unwrap(values)

    def sort(self):
        TRAFFIC.update(operations=1)
        self._values.sort()

    def __len__(self):
        return len(self._values)

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __bool__(self):
        return bool(self.get())


def _is_mask(index):
    """CuPy must count a mask before it can make the result."""
    return int(isinstance(index, DeviceArray) and index.dtype == bool)


def _unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray: a host array was mixed with device arrays")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return value._values if isinstance(value, DeviceArray) else value


def _on_device(function, allocate=DeviceArray):
    def call(*args, **options):
        TRAFFIC.update(operations=function.__name__ not in ("reshape", "view", "ascontiguousarray"))
        TRAFFIC.update(waits={"bincount": 2, "flatnonzero": 1}.get(function.__name__, 0))  # they look at their input
        return allocate(function(*_unwrap(args), **{name: _unwrap(value) for name, value in options.items()}))

    return call


def make_cupy(*, backwards=False, edit=lambda source: source, largest_array=np.inf):
    """`edit` changes the kernel source. Allocating more than `largest_array` bytes runs out of memory."""
    cupy = ModuleType("cupy")
    cupy.__version__ = "emulated"
    cupy.launches = []
    cupy.compilations = 0
    cupy.streams = set()  # the threads that have taken their own
    cupy.launchers = set()
    cupy.traffic = TRAFFIC
    allocators = ["pooled"]

    def allocate(values):
        if np.asarray(values).nbytes > largest_array:
            raise OutOfMemoryError(f"Out of memory allocating {values.nbytes:,} bytes")
        return DeviceArray(values)

    def asarray(values, dtype=None):
        if isinstance(values, DeviceArray):
            return DeviceArray(np.asarray(values._values, dtype))
        copied = allocate(np.array(values, dtype))
        TRAFFIC.update(up=copied._values.nbytes)
        return copied

    def empty(shape, dtype):
        values = np.empty(shape, dtype)
        values.view(np.uint8)[...] = 0x4B
        return allocate(values)

    class Module:
        def load(self, binary):
            self.library = build(edit(binary.decode()))

        def get_function(self, name):
            def run(grid, block, arguments):
                cupy.launchers.add(threading.current_thread())
                cupy.launches.append((name, grid))
                launch(self.library, name, grid, block, _unwrap(arguments), backwards)

            return run

    def compile_using_nvrtc(source, options):
        assert isinstance(options, tuple)
        cupy.compilations += 1
        return source.encode(), None

    for name in FUNCTIONS.split():
        setattr(cupy, name, _on_device(getattr(np, name), allocate))
    cupy.ndarray, cupy.asarray, cupy.empty = DeviceArray, asarray, empty
    cupy.cuda = SimpleNamespace(
        Device=lambda number=0: SimpleNamespace(
            id=number,
            use=lambda: None,
            attributes={"MultiProcessorCount": 1, "ClockRate": 1},
            compute_capability="90",
            synchronize=lambda: None,
        ),
        Module=Module,
        Stream=SimpleNamespace(ptds=SimpleNamespace(use=lambda: cupy.streams.add(threading.current_thread()))),
        nvrtc=SimpleNamespace(getVersion=lambda: (0, 0)),
        get_allocator=lambda: allocators[-1],
        set_allocator=allocators.append,
        compiler=SimpleNamespace(compile_using_nvrtc=compile_using_nvrtc),
        runtime=SimpleNamespace(getDeviceProperties=lambda device: {"name": b"emulated GPU"}),
    )
    return cupy
