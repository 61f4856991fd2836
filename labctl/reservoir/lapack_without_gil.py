"""Calls SciPy's BLAS and LAPACK for the slow steps of a readout's fit, without holding the GIL.

SciPy's Python wrappers hold the GIL, which would freeze the window during each fold. NumPy releases
it, but offers only the full eigendecomposition, with which a wide readout would no longer train
twice as fast as scikit-learn's (benchmarks/readouts.py).
"""

import ctypes
import re
from typing import Any

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_blas, cython_lapack  # type: ignore[attr-defined,unused-ignore]

from labctl.core.arrays import Floats

_BLOCK = 64
# SciPy's name for a double ends in "_d".
_C_TYPES: dict[str, Any] = {"char": "S1", "int": np.intc, "int64_t": np.int64, "_d": np.double}


def products(columns: Floats) -> Floats:
    """Return `columns.T @ columns`. NumPy's BLAS has its own threads, which would fight SciPy's."""
    is_ordered = columns.flags.f_contiguous
    matrix = np.asfortranarray(columns if is_ordered else columns.T, float)
    (rows, size), way = columns.shape, b"T" if is_ordered else b"N"
    upper = np.zeros((size, size), order="F")
    _call(cython_blas, "dsyrk", b"U", way, size, rows, 1, matrix, len(matrix), 0, upper, size)
    return np.asarray(upper + np.triu(upper, 1).T)


def tridiagonal(symmetric: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return a tridiagonal form's reflectors, diagonal, off-diagonal and reflector scales."""
    form, size = np.array(symmetric.T, float, order="F"), len(symmetric)
    diagonal, off_diagonal, scales = np.zeros((3, size))
    work = np.empty(_BLOCK * size)
    arguments = b"L", size, form, size, diagonal, off_diagonal, scales, work, len(work), 0
    if info := _call(cython_lapack, "dsytrd", *arguments)[-1]:
        raise np.linalg.LinAlgError(f"LAPACK's dsytrd refused its argument {-info}")
    return form, diagonal, off_diagonal[:-1], scales[:-1]


def _call(library: Any, routine: str, *arguments: bytes | float | Floats) -> list[Any]:
    """Pass each argument by address, in the type that SciPy declares. Return them afterwards."""
    from numba.extending import get_cython_function_address

    signature = LowLevelCallable.from_cython(library, routine).signature
    types = re.findall(r"(\b(?:char|int|int64_t)|_d) \*", signature)
    if len(types) != len(arguments):
        raise TypeError(f"this SciPy declares {routine} with unknown types: {signature}")
    arrays = [np.asarray(each, _C_TYPES[name]) for each, name in zip(arguments, types, strict=True)]
    address = get_cython_function_address(library.__name__, routine)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(address)
    function(*(array.ctypes.data for array in arrays))
    return arrays
