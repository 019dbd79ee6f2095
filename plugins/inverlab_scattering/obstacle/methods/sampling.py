"""Direct sampling: an image of where the obstacle is, with nothing to train."""

import numpy as np
import xarray as xr

from inverlab import hookimpl
from inverlab.contracts import Method, Step
from inverlab.layout import variable
from inverlab_scattering.obstacle.locate import Sampler, axis
from inverlab_scattering.obstacle.rig import ObstacleRig


@hookimpl
def method() -> Method:
    return Method("Direct sampling: an image and a centre, with no training", gives_scene=False)


@hookimpl
def reconstruct(rig: ObstacleRig) -> Step:
    lines = axis(rig.scenes.reach, rig.geometry.wavenumbers[-1], per_wavelength=8, least=65)
    sampler = Sampler(rig.geometry, lines)
    coords = {"x": variable("x", lines, "m"), "y": variable("y", lines, "m"), "xy": ["x", "y"]}

    def step(frames: xr.Dataset) -> xr.Dataset:
        images = sampler.images(frames["field"].values)
        centres = sampler.centres(images)
        output = {
            "image": variable("frame y x", images.reshape(-1, len(lines), len(lines)), "1"),
            "centre": variable("frame xy", np.stack([centres.real, centres.imag], axis=1), "m"),
        }
        return xr.Dataset(output, coords)

    return step
