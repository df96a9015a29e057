"""Finding out whether there is a GPU whose answers can be trusted."""

from gpucyto.engine.cuda.backend import CudaBackend
from gpucyto.engine.selftest import disagreements
from gpucyto.errors import BackendError


def open_device() -> CudaBackend:
    """The backend on the current GPU, once it has given NumPy's answers on a small case."""
    try:
        import cupy
    except ImportError as error:
        raise BackendError(
            f"CuPy cannot be imported ({error}). The cuda12 and cuda13 extras install it."
        ) from None
    try:
        backend = CudaBackend(cupy)
        wrong = disagreements(backend)
    except Exception as error:  # the driver, NVRTC and the library loader each have errors of their own
        raise BackendError(f"a trial launch failed ({type(error).__name__}: {error}).") from None
    if wrong:
        raise BackendError(f"{backend.device} gave wrong answers for {', '.join(wrong)}.")
    return backend
