"""Finding out whether there is a GPU whose answers can be trusted."""

from gpucyto.engine.backend import Backend
from gpucyto.engine.cuda.backend import CudaBackend
from gpucyto.engine.cuda.byte_filter import ByteFilter
from gpucyto.engine.cuda.cuml import CumlBackend, cuml_searcher
from gpucyto.engine.selftest import disagreements
from gpucyto.errors import BackendError, warn

FIRST_WITHOUT_BYTE_SAD = 120  # from this compute capability on, __vsadu4 takes four instructions


def open_device() -> CudaBackend:
    """The backend on the current GPU, once it has given NumPy's answers on a small case."""
    try:
        import cupy
    except ImportError as error:
        raise BackendError(f"CuPy cannot be imported ({error}). The cuda12 and cuda13 extras install it.") from None
    try:
        wrong = disagreements(CudaBackend(cupy, byte_filter=ByteFilter(least_points=0)))
        has_byte_sad = int(cupy.cuda.Device().compute_capability) < FIRST_WITHOUT_BYTE_SAD
        backend = CudaBackend(cupy, byte_filter=ByteFilter() if has_byte_sad else None)
    except Exception as error:  # the driver, NVRTC and the library loader each have errors of their own
        raise BackendError(f"a trial launch failed ({type(error).__name__}: {error}).") from None
    if wrong:
        raise BackendError(f"{backend.device} gave wrong answers for {', '.join(wrong)}.")
    return _with_cuml(backend)


def with_cuml_throughout(backend: Backend | str) -> CumlBackend:
    """The cuda backend, with cuML for single nearest neighbours too, and so for upsampling."""
    if not isinstance(backend, CumlBackend):
        raise BackendError("it needs the cuda backend, and the cuml or cuml12 extra.")
    return CumlBackend(backend, backend.searcher, least_k=1)


def _with_cuml(plain: CudaBackend) -> CudaBackend:
    try:
        backend = CumlBackend(plain, cuml_searcher(), least_k=2)
        wrong = disagreements(backend)
    except Exception as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name in ("cuml", "cuml.neighbors")):
            warn(f"cuML is installed but not used ({type(error).__name__}: {error}).")
        return plain
    if wrong:
        warn(f"cuML is not used: it gave wrong answers for {', '.join(wrong)}.")
        return plain
    return backend
