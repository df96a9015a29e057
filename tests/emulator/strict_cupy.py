"""The part of CuPy that the backend uses, as strict as CuPy about mixing host and device arrays."""

from types import ModuleType, SimpleNamespace

import numpy as np

from .build import KernelFault, build, launch

__all__ = ["KernelFault", "make_cupy"]

FUNCTIONS = "abs argsort clip flatnonzero rint ascontiguousarray concatenate full take_along_axis zeros"
METHODS = {"astype", "max", "min", "reshape", "sum", "view", "any"}


class OutOfMemoryError(MemoryError):
    pass


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values):
        self._values = np.asarray(values)

    def get(self):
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
        return DeviceArray(self._values[_unwrap(index)])

    def __setitem__(self, index, values):
        self._values[_unwrap(index)] = _unwrap(values)

    def __len__(self):
        return len(self._values)

    def __float__(self):
        return float(self._values)

    def __int__(self):
        return int(self._values)

    def __bool__(self):
        return bool(self._values)


def _unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray: a host array was mixed with device arrays")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return value._values if isinstance(value, DeviceArray) else value


def _on_device(function, allocate=DeviceArray):
    def call(*args, **options):
        return allocate(function(*_unwrap(args), **{name: _unwrap(value) for name, value in options.items()}))

    return call


def make_cupy(*, backwards=False, edit=lambda source: source, largest_array=np.inf):
    """`edit` changes the kernel source. Allocating more than `largest_array` bytes runs out of memory."""
    cupy = ModuleType("cupy")
    cupy.launches = []

    def allocate(values):
        if np.asarray(values).nbytes > largest_array:
            raise OutOfMemoryError(f"Out of memory allocating {values.nbytes:,} bytes")
        return DeviceArray(values)

    def asarray(values, dtype=None):
        if isinstance(values, DeviceArray):
            return DeviceArray(np.asarray(values._values, dtype))
        return allocate(np.array(values, dtype))

    def empty(shape, dtype):
        values = np.empty(shape, dtype)
        values.view(np.uint8)[...] = 0x4B
        return allocate(values)

    class Module:
        def load(self, binary):
            self.library = binary

        def get_function(self, name):
            def run(grid, block, arguments):
                cupy.launches.append((name, grid))
                launch(self.library, name, grid, block, _unwrap(arguments), backwards)

            return run

    def compile_using_nvrtc(source, options):
        assert isinstance(options, tuple)
        return build(edit(source)), None

    for name in FUNCTIONS.split():
        setattr(cupy, name, _on_device(getattr(np, name), allocate))
    cupy.ndarray, cupy.asarray, cupy.empty = DeviceArray, asarray, empty
    cupy.cuda = SimpleNamespace(
        Device=lambda: SimpleNamespace(
            id=0,
            attributes={"MultiProcessorCount": 1, "ClockRate": 1},
            compute_capability="90",
            synchronize=lambda: None,
        ),
        Module=Module,
        compiler=SimpleNamespace(compile_using_nvrtc=compile_using_nvrtc),
        runtime=SimpleNamespace(getDeviceProperties=lambda device: {"name": b"emulated GPU"}),
    )
    return cupy
