"""How kernels are compiled, cached on disk and called from Python."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., Any])
CORE = Path(__file__).parent
FASTMATH = {"contract"}  # No more: NaN checks survive, and sums keep their order on every route.


@functools.cache
def _source_digest(folder: Path) -> str:
    """Hash the sources in a folder and in the core, which is all that its kernels can call."""
    sources = sorted({*folder.glob("*.py"), *CORE.glob("*.py")})
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    return f"{digest.hexdigest()} bounds checked: {numba.config.BOUNDSCHECK}"


class _LinkOnlyLibrary(JITCodeLibrary):
    """Holds a kernel's IR until an entry links it.

    Numba would optimize and assemble each kernel again for every level of callers above it, which
    takes several times as long as doing so once.
    """

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                # Loops here are short, and written as vectors: unrolling only makes them slower.
                function.attributes.add("optsize")
                if "alwaysinline" not in function.attributes:
                    function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        return list(dict.fromkeys([self, *self._linking_libraries]))


def _register(function: F, *, allocates: bool, inline: bool) -> F:
    """Let compiled code call a function, with positional arguments. Python calls it uncompiled."""

    @functools.cache
    def compiled(args: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.forceinline, flags.error_model = allocates, inline, "numpy"
        flags.fastmath = FastMathOptions(FASTMATH)
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _LinkOnlyLibrary(target.codegen(), function.__qualname__)
        with ConfigStack().enter(flags.copy()):
            return compiler.compile_extra(typing, target, function, args, None, flags, {}, library)

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            return None if kws else compiled(tuple(map(types.unliteral, args))).signature

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs(result.library.with_callees())
        return context.call_internal(builder, result.fndesc, signature, args)

    return function


def kernel(function: F) -> F:
    """Mark a function that allocates nothing, for compiled code to call."""
    return _register(function, allocates=False, inline=False)


def inlined(function: F) -> F:
    """Mark a kernel that is small or part of every step, and so is merged into its callers."""
    return _register(function, allocates=False, inline=True)


def allocating(function: F) -> F:
    """Mark a kernel that allocates arrays, or calls one that does."""
    return _register(function, allocates=True, inline=False)


def entry(function: F, *, nogil: bool = False) -> F:
    """Compile a function for Python to call, with all the kernels under it, and cache it."""
    if numba.config.DISABLE_JIT:
        return function
    options = {"fastmath": FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(nogil=nogil, **options)(function)
    with contextlib.suppress(RuntimeError):  # Raised when no folder is writable.
        dispatcher.enable_caching()
        # Numba's own stamp misses a change to a callee in another file.
        folder = Path(inspect.getfile(function)).parent
        dispatcher._cache._cache_file._source_stamp = _source_digest(folder)
    return dispatcher


def threaded_entry(function: F) -> F:
    """Compile an entry that runs long, and lets other threads run meanwhile."""
    return entry(function, nogil=True)


def direct(function: F, *example: Any) -> F:
    """Return an entry's machine code for arguments like the example, skipping type dispatch."""
    if numba.config.DISABLE_JIT:
        return function
    return _opaque(function.compile(tuple(map(numba.typeof, example))))  # type: ignore[attr-defined]


@functools.cache
def _opaque(code: Callable[..., Any]) -> Any:
    """River measures a model by following its references, but stops at a class.

    From bare machine code it would walk on into the whole compiler.
    """
    return type("MachineCode", (), {"__call__": staticmethod(code), "__slots__": ()})()
