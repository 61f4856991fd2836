"""Names for the array types in use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Of either precision. NumPy's types lose track of `floating` in plain arithmetic.
Floats = NDArray[Any]
Complexes = NDArray[np.complexfloating[Any, Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Counts = NDArray[np.int16]
Columns = dict[str, NDArray[Any]]
