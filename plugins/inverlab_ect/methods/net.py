"""Linear back-projection: g = Sᵀλ / Sᵀ1."""

import xarray as xr

from inverlab import hookimpl
from inverlab.contracts import Method, Step
from inverlab_ect.images import from_fractions
from inverlab_ect.methods._linear import LinearOptions, back_projection, normalised, sensitivity
from inverlab_ect.rig import EctRig


@hookimpl
def method() -> Method:
    return Method("x", LinearOptions)


@hookimpl
def reconstruct(rig: EctRig, options: LinearOptions) -> Step:
    back = back_projection(sensitivity(rig.geometry))

    def step(frames: xr.Dataset) -> xr.Dataset:
        measured = normalised(rig.geometry, frames["capacitance"].values, options.normalisation)
        return from_fractions(rig, (measured @ back).clip(0, 1))

    return step
