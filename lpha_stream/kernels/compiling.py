"""How kernels are compiled, and where the machine code is kept."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding as llvm
from numba.core.caching import IndexDataCacheFile, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

# Fused multiply-add is the only liberty taken with arithmetic: NaN and infinity keep their meaning.
# Without numba's runtime a kernel counts no references, and cannot allocate.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """Whoever links one gets its code unoptimised, and so each kernel is optimised once, as a whole."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _relink(self._shared_module, ("external",), "linkonce_odr")
        self._finish(self._final_module)

    def _finish(self, module: Any) -> None:
        """A part of a kernel gets no machine code of its own."""
        _relink(module, ("external", "linkonce_odr"), "available_externally")


class _KernelLibrary(_Library):
    """Loops of unknown length are short here, and faster if they are neither unrolled nor vectorised."""

    unrolls = False

    def _finish(self, module: Any) -> None:
        _relink(module, ("linkonce_odr",), "internal")
        options = llvm.create_pipeline_tuning_options(speed_level=3 if self.unrolls else 2)
        options.loop_vectorization = options.loop_interleaving = False
        options.loop_unrolling = self.unrolls
        passes = llvm.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(module, passes)


class _UnrollingLibrary(_KernelLibrary):
    unrolls = True


def _relink(module: Any, old: tuple[str, ...], new: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name in old:
            function.linkage = new


def _options(library: type, **more: Any) -> dict[str, Any]:
    class Pipeline(Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    return {**_OPTIONS, **more, "pipeline_class": Pipeline}


_PART = _options(_Library, no_cpython_wrapper=True)


def inlined(function: Function) -> Function:
    """A part of a kernel, which only kernels can call."""
    return cast(Function, numba.njit(forceinline=True, **_PART)(function))


def shared(function: Function) -> Function:
    """A part of a kernel that is too large to copy into each of its callers."""
    return cast(Function, numba.njit(**_PART)(function))


def kernel(function: Function) -> Function:
    """An entry point. It releases the GIL, and is compiled once for each machine."""
    return cast(Function, _cached(function, _KernelLibrary, function))


def unrolling_kernel(function: Function, general: Any) -> Function:
    """An entry point that calls the `general` kernel, with sizes that are constants."""
    return cast(Function, _cached(function, _UnrollingLibrary, general))


def _cached(function: Any, library: type, named_after: Any) -> Any:
    dispatcher = numba.njit(**_options(library, nogil=True))(function)
    dispatcher._cache = _DiskCache(
        Path(sys.modules[named_after.__module__].__file__ or ""), named_after.__name__
    )
    return dispatcher


def ready(function: Function, *example: object) -> Function:
    """Compiles a kernel now, for arguments like these. The result does not check its arguments' types."""
    return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, example))))


@cache
def _cache_folder(package: Path) -> Path:
    """One folder for each state of a kernel's package and of this one, so that any edit to them is noticed."""
    digest = hashlib.sha256(f"{sys.version}{numba.__version__}".encode())
    for source in sorted({*package.glob("*.py"), *Path(__file__).parent.glob("*.py")}):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("lpha-stream")
    return Path(root) / "kernels" / digest.hexdigest()[:16]


class _DiskCache(NullCache):  # type: ignore[misc]
    """numba's cache files, one index to a signature: a shared index is not safe between processes."""

    def __init__(self, source: Path, function: str) -> None:
        # Now, while the files on disk are the ones that were imported.
        self._name, self._folder = f"{source.stem}.{function}", _cache_folder(source.parent)

    def _file(self, signature: Any, context: Any) -> Any:
        key = repr((signature, context.codegen().magic_tuple()))
        name = f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        return IndexDataCacheFile(str(self._folder), name, source_stamp=None)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            stored = self._file(sig, target_context).load(self._name)
        except Exception:  # A power cut can leave any rubbish in the file. Compiling again repairs it.
            self._file(sig, target_context).flush()
            return None
        return stored and CompileResult._rebuild(target_context, *stored)

    def save_overload(self, sig: Any, cres: Any) -> None:
        with contextlib.suppress(OSError):  # With nowhere to write, the kernel still runs.
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file(sig, cres.target_context).save(self._name, cres._reduce())
