"""Numba compilation options, and recovery from a damaged cache."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import typeof_impl

from tuner.errors import TuneError

_LEARNERS_DIRECTORY = Path(__file__).parent / "learners"
_INLINED_MODULES = (
    "simd",
    "splitmix",
    "mlp/matmul",
    "mlp/batches",
    "mlp/layers",
    "mlp/pseudo_labels",
)
# Numba invalidates a kernel's cache only when its own file changes, so kernel names include a
# digest of the modules that are inlined into them.
_DIGEST = hashlib.sha256(
    b"".join((_LEARNERS_DIRECTORY / f"{name}.py").read_bytes() for name in _INLINED_MODULES)
).hexdigest()[:8]
# All fastmath flags except those that assume finite values: divergence must remain detectable.
_OPTIONS = {"fastmath": {"contract", "nsz", "arcp", "reassoc"}, "error_model": "numpy"}


class _Kernel:
    """A cached Numba dispatcher that recompiles if its cache files cannot be loaded."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher

    def __call__(self, *args: Any) -> Any:
        try:
            return self.dispatcher(*args)
        except Exception:
            # Unpickling a damaged file can raise any exception. Kernels raise none themselves.
            for index_path in Path(self.dispatcher.stats.cache_path).glob(f"*_{_DIGEST}-*.nbi"):
                index_path.unlink(missing_ok=True)
            return self.dispatcher(*args)


@typeof_impl.register(_Kernel)
def _get_kernel_type(value: _Kernel, _context: Any) -> Any:
    """Let compiled code call a `_Kernel` as it would call the dispatcher."""
    return numba.typeof(value.dispatcher)


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and may not allocate arrays.

    Without allocation there is no reference counting, which would cost more than a small step.
    """
    function.__qualname__ += f"_{_DIGEST}"
    options = {"cache": True, "nogil": True, "_nrt": False, "no_cfunc_wrapper": True}
    try:
        return _Kernel(numba.njit(**options, **_OPTIONS)(function))
    except RuntimeError as error:
        raise TuneError(
            "no cache directory is writable. Set NUMBA_CACHE_DIR to a writable directory."
        ) from error


def compile_internal_function(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        function
    )


@contextmanager
def notify_on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` once if Numba compiles inside the block. Loading its cache does not count."""
    pending = [callback]

    class Listener(event.Listener):
        def on_start(self, _event: Any) -> None:
            if pending:
                pending.pop()()

        def on_end(self, _event: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
