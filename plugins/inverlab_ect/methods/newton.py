"""Gauss-Newton on the full field equation, from the network's image g₀.

    minimise  |(C(g) - C) / σ|² + |a|²,    g = sigmoid(logit g₀ + Σ a_k s_k B_k)

B are smooth functions and s their expected sizes. A change of logit moves edges and leaves sure
pixels alone, and the image stays between empty and full.
"""

import numpy as np
import scipy.linalg
import xarray as xr
from pydantic import Field
from scipy.special import expit, logit

from inverlab import hookimpl
from inverlab.arrays import Floats
from inverlab.contracts import Method, Step
from inverlab.sections import Section
from inverlab_ect import physics
from inverlab_ect.images import fractions_of, from_fractions, pixel_grid, to_permittivity
from inverlab_ect.methods._harmonics import harmonics
from inverlab_ect.rig import EctRig
from inverlab_ect.sensor import sensor

_MODES = 100
_SURE = 1e-4
_MODEL_ERROR = 0.01
"""Of soft pixels in place of sharp edges, as a share of each capacitance."""
_FRAMES = 16


class NewtonOptions(Section):
    """Gauss-Newton from the network's image."""

    steps: int = Field(3, ge=1, le=100)
    """A step that does not lower the cost is halved at the next."""
    freedom: float = Field(1.0, gt=0, le=100)
    """The RMS change that is expected in a pixel's logit."""


@hookimpl
def method() -> Method:
    return Method("Gauss-Newton on the field equation, from net", NewtonOptions, after="net")


@hookimpl
def reconstruct(rig: EctRig, options: NewtonOptions) -> Step:
    refine = _Refiner(rig, options)

    def step(frames: xr.Dataset) -> xr.Dataset:
        images = fractions_of(rig.geometry, frames, "net_permittivity")
        measured = frames["capacitance"].values
        for start in range(0, len(images), _FRAMES):
            rows = slice(start, start + _FRAMES)
            images[rows] = refine(images[rows], measured[rows])
        return from_fractions(rig, images)

    return step


class _Refiner:
    def __init__(self, rig: EctRig, options: NewtonOptions) -> None:
        self._rig, self._steps = rig, options.steps
        self._sensor, self._grid = sensor(rig.geometry, "inversion"), pixel_grid(rig.geometry)
        basis, _, wavenumbers = harmonics(rig.geometry, _MODES)
        sizes = 1 / np.hypot(1, wavenumbers / 10)
        sizes *= options.freedom / np.linalg.norm(sizes)
        self._basis = (basis * sizes[:, None, None]).reshape(2 * _MODES, -1).astype(np.float32)

    def __call__(self, starts: Floats, measured: Floats) -> Floats:
        geometry = self._rig.geometry
        noise = np.hypot(physics.deviation(self._rig, measured), _MODEL_ERROR * measured)
        logits, best = logit(np.clip(starts, _SURE, 1 - _SURE)), starts.copy()
        tried, kept = np.zeros((2, len(starts), len(self._basis)), np.float32)
        lowest = np.full(len(starts), np.inf)
        for step in range(self._steps + 1):
            images = expit(logits + tried @ self._basis)
            permittivity = self._grid.spread(to_permittivity(geometry, images))
            if last := step == self._steps:
                simulated = self._sensor.capacitances(self._grid, permittivity)
            else:
                simulated, potentials = self._sensor.linearised(permittivity)
            residuals = (measured - simulated) / noise
            costs = np.vecdot(residuals, residuals) + np.vecdot(tried, tried)
            better = costs < lowest
            best[better], kept[better], lowest[better] = (
                images[better],
                tried[better],
                costs[better],
            )
            tried = (tried + kept) / 2
            for i in np.flatnonzero(better & (not last)):
                jacobian = self._jacobian(images[i], potentials[i]) / noise[i]
                gram = jacobian.T @ jacobian + np.eye(len(noise[i]))
                wanted = residuals[i] + kept[i] @ jacobian
                tried[i] = jacobian @ scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), wanted)
        return best

    def _jacobian(self, image: Floats, potentials: Floats) -> Floats:
        """∂C/∂a, as (mode, pair). Only pixels near an edge count."""
        geometry, slope = self._rig.geometry, image * (1 - image)
        near = np.flatnonzero(slope > 0.002 * slope.max())
        span = geometry.full_permittivity - geometry.empty_permittivity
        maps = self._sensor.sensitivity(potentials)[near].astype(np.float32)
        return self._basis[:, near] @ (maps * (span * slope[near, None]))
