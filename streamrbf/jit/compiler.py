"""How kernels are compiled, and called from Python."""

import contextlib
import functools
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.cpu_options import FastMathOptions
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from streamrbf.jit.cache import CheckedFiles
from streamrbf.jit.dicts import OBJECT
from streamrbf.jit.vector import IN_KERNEL

F = TypeVar("F", bound=Callable[..., Any])
ANNOTATED = {float: types.float64, "float": types.float64, object: OBJECT}
FASTMATH = {"contract"}  # No more: NaN checks survive, and sums keep their order on every route.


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
        flags = Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.forceinline, flags.error_model = allocates, inline, "numpy"
        flags.fastmath = FastMathOptions(FASTMATH)
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _LinkOnlyLibrary(target.codegen(), function.__qualname__)
        outside = IN_KERNEL.set(True)
        try:
            with ConfigStack().enter(flags.copy()):
                return compile_extra(typing, target, function, args, None, flags, {}, library)
        except NumbaError as error:  # Numba would try again at every level of callers.
            raise RuntimeError(f"Cannot compile {function.__name__}: {error}") from None
        finally:
            IN_KERNEL.reset(outside)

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


class entry:
    """A function for Python to call. Its first call compiles it, with all the kernels under it.

    Calling `quick` skips the dispatch on types, so its arrays must always be of one kind.
    """

    nogil = False

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.checked = self.quick = function
        if numba.config.DISABLE_JIT:
            return
        options = {"fastmath": FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}
        self.dispatcher = numba.njit(nogil=self.nogil, **options)(function)
        self.checked, self.quick = self.dispatcher, self._first_quick_call
        with contextlib.suppress(RuntimeError):  # Raised when no folder is writable.
            self.dispatcher.enable_caching()
            cache, package = self.dispatcher._cache, function.__module__.rpartition(".")[0]
            stem = Path(cache.cache_path, cache._impl.filename_base)
            cache._cache_file = CheckedFiles(stem, package)

    def __call__(self, *args: Any) -> Any:
        return self.checked(*args)

    def _first_quick_call(self, *args: Any) -> Any:
        hints = zip(args, self.function.__annotations__.values(), strict=False)
        kinds = (ANNOTATED.get(hint) or numba.typeof(arg) for arg, hint in hints)
        self.quick = self.dispatcher.compile(tuple(kinds))
        return self.quick(*args)


class threaded_entry(entry):
    """An entry that runs long, and lets other threads run meanwhile."""

    nogil = True


def check_internals() -> None:
    """Raise AttributeError if Numba lacks a private name that is used only when compiling."""
    library = JITCodeLibrary(cpu_target.target_context.codegen(), "probe")
    private = "_finalized", "_linking_libraries", "_optimize_functions", "_codegen._data_layout"
    operator.attrgetter(*private)(library)
    operator.attrgetter("no_compile", "no_cpython_wrapper", "nrt", "forceinline")(Flags())
    operator.attrgetter("_index_key", "_load_overload", "_save_overload")(FunctionCache)
