"""Random numbers."""

import numpy as np
from numpy.random import Generator

from inverlab.arrays import Complex


def complex_normal(rng: Generator, shape: tuple[int, ...]) -> Complex:
    """Complex Gaussian numbers of unit RMS."""
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / np.sqrt(2)
