"""Names for the kinds of array that pass between layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]


type Ints = NDArray[np.integer[Any]]


type Bools = NDArray[np.bool_]
