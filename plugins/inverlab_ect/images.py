"""Images of the bore: as users see them, and as rows of the pixels inside it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import xarray as xr

from inverlab.arrays import Bools, Complex, Floats, Ints
from inverlab.errors import InputError
from inverlab.images import Images, as_images, take_images
from inverlab.numerics.pixels import nearest
from inverlab.units import LENGTH
from inverlab_ect.rig import EctRig, Geometry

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
    grey = rig.display.scale == "grey"
    return as_images(
        "permittivity",
        Images(line, line, images),
        "1",
        colours="gray_r" if grey else "viridis",
        colour_range=to_permittivity(geometry, _GREY if grey else np.arange(2.0)),
    )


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
    images = take_images(scenes, name, "1")
    if np.iscomplexobj(images.values):
        raise InputError(f"{name} must be real: the model has no losses.")
    return _grid(_line(geometry, "x", images.x), _line(geometry, "y", images.y)), images.values


_grid = lru_cache(8)(Grid)


@lru_cache(8)
def _under(grid: Grid, pixels: Grid) -> Ints:
    points = pixels.points[:, None].view(float)
    return nearest(np.array(grid.x), np.array(grid.y), grid.inside, points)


def _line(geometry: Geometry, dim: str, metres: Floats) -> tuple[float, ...]:
    line = np.round(metres / geometry.bore_radius, 9)
    if max(line[0], -line[-1]) > np.diff(line).max() - 1 + 1e-6 or np.abs(line).min() > 0.51:
        radius = LENGTH.spell(geometry.bore_radius)
        raise InputError(
            f"The scenes' {dim} runs from {metres[0]:g} to {metres[-1]:g} m in {len(line)} steps, "
            f"but must cover and resolve the bore, -{radius} to {radius}. Its unit must be m."
        )
    return tuple(line.tolist())
