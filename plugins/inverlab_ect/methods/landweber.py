"""Projected Landweber iteration from back-projection: g ← clip(g + α Sᵀ(λ - S g), 0, 1)."""

import numpy as np
import xarray as xr
from pydantic import Field

from inverlab import hookimpl
from inverlab.contracts import Method, Step
from inverlab_ect.images import from_fractions
from inverlab_ect.methods._linear import (
    LinearOptions,
    Normalisation,
    back_projection,
    normalised,
    sensitivity,
)
from inverlab_ect.rig import EctRig

_FRAMES_IN_CACHE = 64


class LandweberOptions(LinearOptions):
    """Landweber's iteration, kept between empty and full."""

    normalisation: Normalisation = "series"
    """In "series", 1/C is taken as linear, which suits layers; "parallel" suits gas in liquid."""
    steps: int = Field(200, ge=1, le=100_000)
    """More give a sharper image, and more noise."""
    relaxation: float = Field(1.0, gt=0, lt=2)
    """The step α, in units of 1/‖S‖²."""


@hookimpl
def method() -> Method:
    return Method("Projected Landweber iteration", LandweberOptions)


@hookimpl
def reconstruct(rig: EctRig, options: LandweberOptions) -> Step:
    s = sensitivity(rig.geometry)
    back, forward = back_projection(s), np.ascontiguousarray(s.T)
    descent = s * np.float32(options.relaxation / np.linalg.eigvalsh(s @ s.T)[-1])

    def step(frames: xr.Dataset) -> xr.Dataset:
        measured = normalised(rig.geometry, frames["capacitance"].values, options.normalisation)
        images = np.clip(measured @ back, 0, 1)
        for start in range(0, len(images), _FRAMES_IN_CACHE):
            g, wanted = (rows[start : start + _FRAMES_IN_CACHE] for rows in (images, measured))
            for _ in range(options.steps):
                g += (wanted - g @ forward) @ descent
                g.clip(0, 1, out=g)
        return from_fractions(rig, images)

    return step
