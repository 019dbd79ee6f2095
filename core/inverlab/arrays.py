"""Names for array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Complex = NDArray[np.complexfloating[Any, Any]]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
