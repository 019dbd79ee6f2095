"""Images of the bore: as users see them, and as rows of the pixels inside it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import xarray as xr

from inverlab.arrays import Bools, Complex, Floats, Ints
from inverlab.errors import InputError
from inverlab.layout import take, variable
from inverlab.numerics.pixels import nearest
from inverlab.units import LENGTH
from inverlab_ect.rig import EctRig, Geometry

MAX_SIDE = 8192

_GREY = (np.array([1.5, 3.5]) - 1) / 3.2
"""The published grey scale, as shares of the way from empty to full."""


@dataclass(frozen=True)
class Grid:
    """The centres of pixels, rising, in bore radii."""

    x: tuple[float, ...]
    y: tuple[float, ...]

    @cached_property
    def inside(self) -> Bools:
        return np.hypot(self.x, np.array(self.y)[:, None]) < 1 - 1e-6

    @cached_property
    def points(self) -> Complex:
        """Those inside the bore, as x + iy."""
        return (np.array(self.x) + 1j * np.array(self.y)[:, None])[self.inside]

    def spread(self, rows: Floats) -> Floats:
        """Images from the pixels inside the bore. The others are NaN."""
        images = rows.take(self._places, axis=1)
        images[:, ~self.inside] = np.nan
        return images

    @cached_property
    def _places(self) -> Ints:
        return np.maximum(np.cumsum(self.inside) - 1, 0).reshape(self.inside.shape)


@lru_cache(8)
def even_grid(side: int) -> Grid:
    line = tuple(np.round((2 * np.arange(side) + 1) / side - 1, 9).tolist())
    return Grid(line, line)


def pixel_grid(geometry: Geometry) -> Grid:
    return even_grid(geometry.pixels)


def as_scenes(rig: EctRig, images: Floats) -> xr.Dataset:
    """Permittivities (frame, y, x) on an even grid across the bore, as a Dataset."""
    geometry = rig.geometry
    line = geometry.bore_radius * np.array(even_grid(images.shape[1]).x)
    permittivity = variable("frame y x", images, "1")
    grey = rig.display.scale == "grey"
    permittivity.attrs["colours"] = "gray_r" if grey else "viridis"
    permittivity.attrs["colour_range"] = to_permittivity(
        geometry, _GREY if grey else np.arange(2.0)
    )
    coords = {"y": variable("y", line, "m"), "x": variable("x", line, "m")}
    return xr.Dataset({"permittivity": permittivity}, coords)


def from_fractions(rig: EctRig, rows: Floats) -> xr.Dataset:
    """A method's output, from the share of each pixel in the bore that is filled."""
    rows = to_permittivity(rig.geometry, rows.astype(np.float32, copy=False))
    return as_scenes(rig, pixel_grid(rig.geometry).spread(rows))


def to_permittivity(geometry: Geometry, fractions: Floats) -> Floats:
    values = fractions * (geometry.full_permittivity - geometry.empty_permittivity)
    values += geometry.empty_permittivity
    return values


def fractions_of(geometry: Geometry, scenes: xr.Dataset, name: str = "permittivity") -> Floats:
    """Scenes at the centres of the pixels in the bore: 0 where empty, and 1 where full."""
    values = at_pixels(geometry, scenes, name).astype(np.float32, copy=False)
    values -= geometry.empty_permittivity
    values /= geometry.full_permittivity - geometry.empty_permittivity
    return values


def at_pixels(geometry: Geometry, scenes: xr.Dataset, name: str = "permittivity") -> Floats:
    grid, images = images_of(geometry, scenes, name)
    return images.reshape(len(images), -1).take(_under(grid, pixel_grid(geometry)), axis=1)


def images_of(
    geometry: Geometry, scenes: xr.Dataset, name: str = "permittivity"
) -> tuple[Grid, Floats]:
    """Scenes from outside, once their grid is shown to cover the bore."""
    images, lines = take(scenes, name, ("y", "x"), "1"), []
    if np.iscomplexobj(images):
        raise InputError(f"{name} must be real: the model has no losses.")
    for axis, dim in (2, "x"), (1, "y"):
        line = _line(geometry, scenes, dim)
        if line[0] > line[-1]:
            line, images = line[::-1], np.flip(images, axis)
        lines.append(tuple(line.tolist()))
    return _grid(*lines), images


_grid = lru_cache(8)(Grid)


@lru_cache(8)
def _under(grid: Grid, pixels: Grid) -> Ints:
    points = pixels.points[:, None].view(float)
    return nearest(np.array(grid.x), np.array(grid.y), grid.inside, points)


def _line(geometry: Geometry, scenes: xr.Dataset, dim: str) -> Floats:
    given = scenes.variables.get(dim)
    if given is None or given.dtype.kind not in "iuf" or given.attrs.get("units", "m") != "m":
        raise InputError(f"The scenes need a coordinate {dim}, with the unit m.")
    if not 2 <= given.size <= MAX_SIDE:
        raise InputError(f"The scenes have {given.size} values of {dim}; 2 to {MAX_SIDE} serve.")
    line = np.round(given.values.astype(float) / geometry.bore_radius, 9)
    steps = np.diff(line) * np.sign(line[-1] - line[0])
    if not (steps > 0).all():
        raise InputError(f"The scenes' {dim} must rise or fall throughout.")
    if max(line.min(), -line.max()) > steps.max() - 1 + 1e-6 or np.abs(line).min() > 0.51:
        radius = LENGTH.spell(geometry.bore_radius)
        raise InputError(
            f"The scenes' {dim} runs from {given.values[0]:g} to {given.values[-1]:g} m in "
            f"{len(line)} steps, but must cover and resolve the bore, -{radius} to {radius}. "
            "Its unit must be m."
        )
    return line
