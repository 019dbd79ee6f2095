"""What the learned methods share: their options, their labels, and curves from their output."""

import numpy as np
import xarray as xr
from pydantic import Field

from inverlab.arrays import Complex
from inverlab.learning import Learning
from inverlab_scattering.obstacle import curves
from inverlab_scattering.obstacle.physics import as_scenes, boundaries_of
from inverlab_scattering.obstacle.rig import ObstacleRig

VERTICES = 128
"""Of every method's boundary."""

_MAX_TRAINING_NOISE = 0.5


class CurveLearning(Learning):
    order: int = Field(6, ge=1, le=24)
    """The highest Fourier order of the boundary."""
    noise_span: float = Field(4.0, ge=0, le=100)
    """Training noise is drawn afresh, from none to this many times the rig's (50% at most)."""

    def max_noise(self, rig: ObstacleRig) -> float:
        return min(self.noise_span * rig.noise.level, _MAX_TRAINING_NOISE)


def labels(block: xr.Dataset, order: int) -> Complex:
    """Canonical Fourier coefficients. With a free starting point, a network would learn a dot."""
    return curves.to_coefficients(boundaries_of(block), order)


def outlines(coefficients: Complex) -> xr.Dataset:
    """Boundaries from predicted coefficients, rounded off where they would cross themselves."""
    order = coefficients.shape[1] // 2
    damping = np.where(np.isin(np.arange(-order, order + 1), (0, 1)), 1, 0.85)
    coefficients = coefficients.astype(complex)
    boundaries = curves.from_coefficients(coefficients, VERTICES)
    left = np.arange(len(boundaries))
    for _ in range(60):
        tangled = curves.crosses_itself(boundaries[left]) | (
            curves.signed_area(boundaries[left]) <= 0
        )
        if not (left := left[tangled]).size:
            break
        coefficients[left] *= damping
        boundaries[left] = curves.from_coefficients(coefficients[left], VERTICES)
    return as_scenes(boundaries)
