"""From scenes to capacitances, and the noise on those."""

import numpy as np
import xarray as xr
from numpy.random import Generator

from inverlab.arrays import Floats
from inverlab.contracts import Fidelity
from inverlab.errors import InputError
from inverlab_ect.images import images_of
from inverlab_ect.rig import EctRig, Geometry
from inverlab_ect.sensor import LEAST_PERMITTIVITY, sensor

NOISE_FLOOR = 1e-3
"""Below this the truth's own error would count as signal."""


def capacitances(geometry: Geometry, scenes: xr.Dataset, fidelity: Fidelity) -> Floats:
    values = sensor(geometry, fidelity).capacitances(*images_of(geometry, scenes))
    if (unfit := ~np.isfinite(values).all(axis=1)).any():
        raise InputError(
            f"The permittivity at frame index {unfit.argmax()} is missing, infinite or below "
            f"{LEAST_PERMITTIVITY} somewhere in the bore. It is relative, so air is 1."
        )
    return values


def references(geometry: Geometry) -> Floats:
    """The model's frames of the empty pipe and the full one."""
    return sensor(geometry, "truth").references


def deviation(rig: EctRig, frames: Floats) -> Floats:
    least = references(rig.geometry).min(axis=0) / 4
    return max(rig.noise.level, NOISE_FLOOR) * np.maximum(np.abs(frames), least)


def disturb(rig: EctRig, frame: Floats, rng: Generator) -> Floats:
    """One frame with noise, and with each electrode's gain a little wrong."""
    gains = 1 + rig.tolerances.gain * rng.standard_normal(rig.geometry.electrodes)
    spread = deviation(rig, frame) * (1 + rig.tolerances.noise * rng.random())
    drift = gains[rig.geometry.pairs()].prod(axis=1)
    return frame * drift + spread * rng.standard_normal(len(frame))
