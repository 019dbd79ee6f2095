"""What the linear methods share: normalised capacitances λ, and the matrix S with λ ≈ S g."""

from typing import Literal

import numpy as np

from inverlab.arrays import Floats
from inverlab.sections import Section
from inverlab_ect import physics
from inverlab_ect.images import pixel_grid
from inverlab_ect.rig import Geometry
from inverlab_ect.sensor import sensitivity_maps

Normalisation = Literal["parallel", "series"]


class LinearOptions(Section):
    """Linear back-projection."""

    normalisation: Normalisation = "parallel"
    """Between empty and full, "parallel" is linear in C, and "series" in 1/C."""


def normalised(geometry: Geometry, frames: Floats, kind: Normalisation) -> Floats:
    """0 for the empty pipe and 1 for the full one. Values beyond those are right, and are kept."""
    empty, full = physics.references(geometry)
    if kind == "series":
        frames, empty, full = 1 / np.maximum(frames, empty / 4), 1 / empty, 1 / full
    return np.clip((frames - empty) / (full - empty), -1e6, 1e6).astype(np.float32)


def sensitivity(geometry: Geometry) -> Floats:
    """(pair, pixel in the bore), with each row divided by its sum."""
    maps = sensitivity_maps(geometry)[:, pixel_grid(geometry).inside]
    return (maps / maps.sum(axis=1, keepdims=True)).astype(np.float32)


def back_projection(s: Floats) -> Floats:
    """The matrix B of g = λ B. Beside the wall a pixel's sum can vanish, so it is kept above 0."""
    total = s.sum(axis=0)
    return s / np.maximum(total, np.median(total) / 4)
