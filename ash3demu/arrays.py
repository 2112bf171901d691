"""Array types, and the one way that array code is compiled."""

import os
import stat
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

# For arguments in compiled code. Given True or False, numba compiles the callee once for each.
YES, NO = cast(bool, np.True_), cast(bool, np.False_)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile with numba, keeping the signature for type checkers.

    The result is cached on disk and releases the GIL, so that threads run it in parallel.
    Sums keep their written order and nothing is fused. Otherwise freshly compiled code and cached
    code round differently, and a resumed study would not equal an unbroken one.
    """
    from numba import njit

    jit = njit(nogil=True, fastmath={"nnan", "ninf", "nsz"}, error_model="numpy")
    dispatcher = jit(function)
    with suppress(OSError, RuntimeError):  # with nowhere to keep it, compile in every process
        dispatcher._cache = _disk_cache(function)
    return cast(_Function, dispatcher)


def _disk_cache(function: Callable[..., Any]) -> Any:
    """What numba's `cache=True` makes, except that a full or read-only disk is no failure."""
    from numba.core import caching, config

    class Forgiving(caching.FunctionCache):  # type: ignore[misc]
        def load_overload(self, *args: Any) -> Any:
            with suppress(OSError):
                return super().load_overload(*args)

        def save_overload(self, *args: Any) -> None:
            try:
                super().save_overload(*args)
            except OSError:
                with suppress(OSError):
                    self.flush()  # or its index could point to older code

    try:
        return Forgiving(function)
    except RuntimeError:  # neither the installation nor the home folder can be written to
        config.CACHE_DIR = str(spare_cache_folder() / "numba")
        return Forgiving(function)


def spare_cache_folder() -> Path:
    """A lasting folder in the temporary one. It must be private, since code is loaded from it."""
    folder = Path(tempfile.gettempdir(), f"cache-of-ash3demu-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private.")
    return folder


def evenly_drawn(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Indices, each as nearly in proportion to its weight as whole numbers allow."""
    shares = weights.cumsum()
    marks = (np.arange(count) + rng.random()) / count * shares[-1]
    return np.asarray(np.searchsorted(shares, marks))


def row_numbers(columns: Iterable[NDArray[Any]]) -> Ints:
    """A number for each row, shared by equal rows, and counted in order of first appearance."""
    import pandas as pd

    frame = pd.DataFrame(dict(enumerate(columns)))
    return frame.groupby(list(frame), sort=False).ngroup().to_numpy()


def first_rows(numbers: Ints) -> Ints:
    """Where each number first appears, in the numbers' order."""
    return np.unique(numbers, return_index=True)[1]
