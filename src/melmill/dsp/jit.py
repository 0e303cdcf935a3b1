"""How kernels are compiled: for this CPU, on first use, without the GIL, and kept on disk."""

import fcntl
import hashlib
import inspect
import logging
import pickle
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import xxhash
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

_FOLDER = Path(__file__).parent
_CHECKSUM_BYTES = 8
_PATIENCE = 60  # seconds that another process is given to compile a kernel, since it may have been suspended

may_compile = True  # if not, a kernel that the cache lacks raises `NotCached`


class NotCached(BaseException):
    pass


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """A kernel that Python calls. Each mix of argument types, read-only arrays included, is compiled separately.

    Arithmetic is strict IEEE, and neither indices nor divisors are checked. Numba's lock makes a first call from
    several threads safe.
    """
    kernel = _dispatcher(function, nogil=True, **options)
    try:
        kernel._cache = _DiskCache(function)
        kernel.compile = partial(kernel._cache.compile_in_turn, kernel.compile)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        kernel._cache = _NoCache()
    return kernel


def jit_in_place(function: Callable[..., Any]) -> Any:
    """`jit` for a kernel that makes no array, and so need not count references with atomic operations."""
    return jit(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Any:
    """A part of a kernel, which only kernels can call. It cannot make or return an array."""
    return _dispatcher(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)


def typed(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel for just such arguments as these. It is quicker to call, because nothing checks that they are."""
    return kernel.compile(tuple(map(numba.typeof, arguments)))


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(function, error_model="numpy", no_cfunc_wrapper=True, pipeline_class=_Compiler, **options)


class _Compiler(Compiler):
    """Has LLVM optimise a kernel once, as a whole.

    Numba would optimise each part three times, make machine code of it, and do all that again in every caller.
    """

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        kind = _Part if self.state.flags.no_cpython_wrapper else _Kernel
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _Kernel(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Part(_Kernel):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy for callers
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_specific()


class _DiskCache(FunctionCache):
    """Numba's cache, with a file for each signature, CPU and state of the sources.

    Numba's own notices edits only in the kernel's file, and its one index lets processes that compile at the same
    time, for different types or CPUs, overwrite each other's code. It also runs whatever bytes it finds.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._source = Path(inspect.getfile(function))
        self._texts = _sources(self._source)  # read now, while they are what was imported
        self._turn = ExitStack()

    def compile_in_turn(self, compile: Callable[[Any], Any], signature: Any) -> Any:
        """Processes that want the same kernel leave it to the first of them."""
        with global_compiler_lock, self._turn:
            return compile(signature)

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._choose_file(signature, context.codegen())
        # Numba would first import all that it needs to compile, SciPy included. Running needs only its runtime.
        rtsys.initialize(context)
        if (compiled := self._read(signature, context)) is None:
            _announce(f"Compiling the {self._source.stem.replace('_', ' ')} kernel for this CPU (once)")
            if not may_compile:
                raise NotCached
            with suppress(OSError):  # without locks, each compiles for itself
                self._wait_for_turn()
            compiled = self._read(signature, context)
        return compiled

    def _wait_for_turn(self) -> None:
        """Each kernel has a byte of one file, whose lock ends with its holder."""
        file = self._turn.enter_context(Path(self.cache_path, "compiling.lock").open("ab"))  # noqa: SIM115
        deadline, byte = time.monotonic() + _PATIENCE, xxhash.xxh32_intdigest(self._cache_file.name.encode()) >> 1
        while time.monotonic() < deadline:
            with suppress(BlockingIOError, PermissionError):
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
                return
            time.sleep(0.02)

    def _read(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):  # a file that cannot be used is compiled again
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._choose_file(signature, compiled.codegen)
        with suppress(OSError):  # a full disk costs only time
            super().save_overload(signature, compiled)

    def _choose_file(self, signature: Any, codegen: Any) -> None:
        state = repr((str(signature), self._index_key(signature, codegen)[1:], numba.__version__, self._texts))
        digest = hashlib.sha256(state.encode()).hexdigest()[:16]
        self._cache_file = _CheckedFile(self.cache_path, f"{self._impl.filename_base}-{digest}")


class _CheckedFile(IndexDataCacheFile):
    """One compiled kernel behind its checksum. Its name says all that Numba's key does, so it needs no index."""

    def __init__(self, folder: str, name: str) -> None:
        super().__init__(folder, name, None)
        self.name, self._path = name, Path(folder, f"{name}.nbc")

    def save(self, key: Any, compiled: Any) -> None:
        content = self._dump(compiled)
        with self._open_for_write(self._path) as file:
            file.write(self._checksum(content) + content)

    def load(self, key: Any) -> Any:
        stored = self._path.read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return pickle.loads(content) if checksum == self._checksum(content) else None

    def _checksum(self, content: bytes) -> bytes:
        return xxhash.xxh3_64_digest(self._path.name.encode() + content)


class _NoCache(NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce("Compiling kernels for this CPU; to do so only once, set NUMBA_CACHE_DIR to a writable folder")


@cache
def _sources(path: Path) -> list[str]:
    """The text of a module, and of each module of this package that it imports, however indirectly."""
    text = path.read_text(encoding="utf-8")
    imports = " ".join(re.findall(r"^(?:from|import) melmill\.dsp\b(.*)", text, re.MULTILINE))
    modules = [_FOLDER / f"{name}.py" for name in sorted(set(re.findall(r"\w+", imports)))]
    return [text, *(source for module in modules if module != path and module.is_file() for source in _sources(module))]


@cache
def _announce(message: str) -> None:
    logging.getLogger("melmill").info(message)
