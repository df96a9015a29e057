"""Finding out whether there is a GPU whose answers can be trusted."""

from concurrent.futures import ThreadPoolExecutor

from gpucyto.engine.backend import Backend
from gpucyto.engine.cuda import loops
from gpucyto.engine.cuda.backend import CudaBackend
from gpucyto.engine.cuda.byte_filter import ByteFilter
from gpucyto.engine.cuda.cuml import CumlBackend, cuml_searcher
from gpucyto.engine.cuda.source import WORDS
from gpucyto.engine.selftest import disagreements, loop_disagreements
from gpucyto.engine.threads import thread_count
from gpucyto.errors import BackendError

FIRST_WITHOUT_BYTE_SAD = 120  # from this compute capability on, __vsadu4 takes four instructions


def open_device() -> CudaBackend:
    """The backend on the current GPU, once it has given NumPy's answers on a small case."""
    try:
        import cupy
    except ImportError as error:
        raise BackendError(f"CuPy cannot be imported ({error}). The cuda12 and cuda13 extras install it.") from None
    try:
        _compile_side_by_side(CudaBackend(cupy))
        wrong = disagreements(CudaBackend(cupy, byte_filter=ByteFilter(least_points=0)))
        wrong += loop_disagreements(loops, cupy)
        has_byte_sad = int(cupy.cuda.Device().compute_capability) < FIRST_WITHOUT_BYTE_SAD
        backend = CudaBackend(cupy, byte_filter=ByteFilter() if has_byte_sad else None)
    except Exception as error:  # the driver, NVRTC and the library loader each have errors of their own
        raise BackendError(f"a trial launch failed ({type(error).__name__}: {error}).") from None
    if wrong:
        raise BackendError(f"{backend.device} gave wrong answers for {', '.join(wrong)}.")
    return backend


def _compile_side_by_side(backend: CudaBackend) -> None:
    """NVRTC takes seconds for each module that it has not yet compiled on this machine, and uses one core.

    Not `thread_map`: its threads may be waiting for the lock under which a backend is loaded.
    """
    with ThreadPoolExecutor(thread_count(), initializer=backend.thread_starter()) as pool:
        list(pool.map(backend.kernels, (*WORDS, "Sample")))


def with_cuml(plain: Backend | str) -> CumlBackend:
    """The cuda backend with cuML for its neighbour searches. Only this imports cuML, which takes seconds."""
    if not isinstance(plain, CudaBackend):
        raise BackendError("it needs the cuda backend, and the cuml or cuml12 extra.")
    try:
        backend = CumlBackend(plain, cuml_searcher())
        wrong = disagreements(backend)
    except Exception as error:  # cuML, RMM and the library loader each have errors of their own
        raise BackendError(
            f"cuML cannot be used ({type(error).__name__}: {error}). The cuml and cuml12 extras install it."
        ) from None
    if wrong:
        raise BackendError(f"cuML gave wrong answers for {', '.join(wrong)}.")
    return backend
