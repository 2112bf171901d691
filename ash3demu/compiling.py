"""How numba is driven. `arrays.compiled` imports this at a function's first use."""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from llvmlite import binding, ir
from numba import njit
from numba.core import caching, codegen, compiler, config, event

from ash3demu.spare import spare_cache_folder
from ash3demu.waiting import log

_Function = Callable[..., Any]


def for_python(function: _Function, **options: Any) -> Any:
    """The function as Python calls it: with all that it calls, as machine code cached on disk."""
    dispatcher = _dispatcher(function, **options)
    with suppress(OSError, RuntimeError):  # with nowhere to keep it, compile in every process
        dispatcher._cache = _disk_cache(function)
    return dispatcher


def for_compiled_code(function: _Function, **options: Any) -> Any:
    """The function as other compiled code calls it, which is much quicker to compile."""
    return _dispatcher(function, no_cpython_wrapper=True, pipeline_class=_ForLinking, **options)


def _dispatcher(function: _Function, **options: Any) -> Any:
    maths = {"fastmath": {"nnan", "ninf", "nsz"}, "error_model": "numpy"}
    return njit(nogil=True, no_cfunc_wrapper=True, **maths, **options)(function)


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that only ever runs as part of its caller's.

    numba optimises each function and makes its machine code, together with all that it calls. So
    one that is five calls deep is compiled five times. This leaves it all to the outermost.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        code = self._shared_module = self._get_module_for_linking()
        # All that numba needs loaded is the place where it notes each function's Python globals.
        places = self._codegen._create_empty_module(self.name)
        for variable in code.global_variables:
            if "NumbaEnv" in variable.name:
                place = ir.GlobalVariable(places, ir.IntType(64), variable.name)
                place.linkage, place.initializer = "common", ir.IntType(64)(0)
        self._final_module = binding.parse_assembly(str(places))
        super()._finalize_final_module()


class _ForLinking(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: _Function) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _WhileCompiling(event.Listener):  # type: ignore[misc]
    """Says once that our code is compiling, and holds off Python's collector, which slows it."""

    _said = False
    _paused_by: Any = None

    def on_start(self, started: Any) -> None:
        if not str(started.data["dispatcher"].py_func.__module__).startswith("ash3demu."):
            return
        if not self._said:
            self._said = True
            log.info("Compiling for this machine. It can take a minute, and is kept for next time.")
        if gc.isenabled():
            self._paused_by = started.data
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if ended.data is self._paused_by:
            self._paused_by = None
            gc.enable()


event.register("numba:compile", _WhileCompiling())


def _disk_cache(function: Callable[..., Any]) -> Any:
    """What numba's `cache=True` makes, except that a full or read-only disk is no failure."""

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
