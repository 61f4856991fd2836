"""The slow steps of a readout's fit, without the GIL.

SciPy's own wrappers hold it, which would freeze a window for a second in each fold.
"""

import ctypes

import numpy as np

from labctl.core.arrays import Floats

_BLOCK = 64


def products(columns: Floats) -> Floats:
    """`columns.T @ columns`. NumPy's BLAS has threads of its own, which would fight SciPy's."""
    is_ordered = columns.flags.f_contiguous
    matrix = np.asfortranarray(columns if is_ordered else columns.T, float)
    (rows, size), way = columns.shape, b"T" if is_ordered else b"N"
    upper = np.zeros((size, size), order="F")
    _call("blas", "dsyrk", b"U", way, size, rows, 1.0, matrix, len(matrix), 0.0, upper, size)
    return np.asarray(upper + np.triu(upper, 1).T)


def tridiagonal(symmetric: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The reflectors, the diagonal, what is beside it, and the reflectors' scales."""
    form, size = np.array(symmetric.T, float, order="F"), len(symmetric)
    diagonal, beside, scales = np.zeros((3, size))
    work = np.empty(_BLOCK * size)
    _call("lapack", "dsytrd", b"L", size, form, size, diagonal, beside, scales, work, len(work), 0)
    return form, diagonal, beside[:-1], scales[:-1]


def _call(library: str, routine: str, *arguments: bytes | float | Floats) -> None:
    """Fortran takes everything by its address."""
    from numba.extending import get_cython_function_address

    arrays = [np.asarray(each, np.intc if isinstance(each, int) else None) for each in arguments]
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", routine)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(address)
    function(*(array.ctypes.data for array in arrays))
