"""The only code that touches Numba's internals: the compiler, records and vectors."""

import numba

try:
    from streamrbf.jit import compiler, lowering  # noqa: F401  (teaches Numba to read records)

    compiler.check_internals()
except (ImportError, AttributeError) as error:
    raise ImportError(
        f"streamrbf does not work with Numba {numba.__version__}, which has moved an internal that "
        f"it uses ({error}). Install streamrbf again with pip, which picks a tested Numba."
    ) from error
