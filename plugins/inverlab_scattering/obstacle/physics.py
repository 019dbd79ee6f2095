"""From boundaries to fields, and the noise on those fields."""

import numpy as np
import xarray as xr
from numpy.random import Generator

from inverlab.arrays import Bools, Complex, Floats
from inverlab.contracts import Fidelity
from inverlab.errors import InputError
from inverlab.layout import take, variable
from inverlab.numerics.noise import complex_normal
from inverlab.units import LENGTH
from inverlab_scattering.obstacle import curves, nystrom
from inverlab_scattering.obstacle.rig import Geometry, ObstacleRig

MAX_VERTICES = 8192
NOISE_FLOOR = 1e-3
"""The fast solver's own error is below this, so no misfit is measured in smaller units."""

_XY = xr.Coordinates({"xy": ["x", "y"]})


def as_scenes(boundaries: Complex) -> xr.Dataset:
    """Curves, as x + iy, in the form that users see."""
    points = np.stack([boundaries.real, boundaries.imag], axis=-1)
    return xr.Dataset({"boundary": variable("frame vertex xy", points, "m")}, _XY)


def disc(centre: complex, radius: float, vertices: int) -> Complex:
    return centre + radius * np.exp(2j * np.pi * np.arange(vertices) / vertices, dtype=complex)


def boundaries_of(scenes: xr.Dataset, name: str = "boundary") -> Complex:
    """Curves as x + iy, of shape (frame, vertex)."""
    points = take(scenes, name, ("vertex", "xy"), "m")
    if points.shape[2] != 2 or np.iscomplexobj(points):
        raise InputError(f"{name} needs two real values along xy: x, then y.")
    return points[..., 0] + 1j * points[..., 1].astype(float)


def checked(geometry: Geometry, boundaries: Complex) -> Complex:
    """The same obstacles as anticlockwise curves. Refuses any that the solver would get wrong."""
    if boundaries.shape[1] > 1 and np.all(np.isclose(boundaries[:, 0], boundaries[:, -1], 1e-9, 0)):
        boundaries = boundaries[:, :-1]  # Closed by repeating the first vertex.
    if not 3 <= boundaries.shape[1] <= MAX_VERTICES:
        raise InputError(
            f"A boundary needs 3 to {MAX_VERTICES} vertices, not {boundaries.shape[1]}."
        )
    _refuse(~np.isfinite(boundaries).all(axis=1), "has a vertex that is not finite")
    _refuse(curves.crosses_itself(boundaries), "crosses itself")
    _refuse(np.abs(curves.signed_area(boundaries)) <= 1e-9 * boundaries.var(axis=1), "has no area")
    radii = [ring.radius for ring in (geometry.transmitters, geometry.receivers) if ring.radius]
    if radii:
        _refuse(
            np.abs(boundaries).max(axis=1) >= min(radii),
            f"reaches the antennas, {LENGTH.spell(min(radii))} from the axis. Its unit must be m",
        )
    return curves.anticlockwise(boundaries)


def _refuse(bad: Bools | np.bool_, why: str) -> None:
    if bad.any():
        raise InputError(f"The boundary at frame index {np.argmax(bad)} {why}.")


def scattered(geometry: Geometry, boundaries: Complex, fidelity: Fidelity) -> Complex:
    """The field (frame, frequency, transmitter, receiver); NaN for pairs that are not measured."""
    antennas = geometry.transmitters.antennas(), geometry.receivers.antennas()
    field = nystrom.scattered_field(boundaries, geometry.wavenumbers, *antennas, fidelity)
    field[..., ~geometry.pairs()] = np.nan
    return field


def strength(fields: Complex) -> Floats:
    """The RMS field at each frequency, with the shape to divide `fields` by."""
    power = np.nanmean(fields.real**2 + fields.imag**2, axis=(-2, -1), keepdims=True)
    return np.sqrt(np.maximum(power, 1e-30))


def deviation(rig: ObstacleRig, fields: Complex) -> Floats:
    return max(rig.noise.level, NOISE_FLOOR) * strength(fields)


def disturb(rig: ObstacleRig, field: Complex, rng: Generator) -> Complex:
    """One frame with noise, and with each antenna's gain and distance a little wrong."""
    tolerances, k = rig.tolerances, rig.geometry.wavenumbers[:, None]
    at_transmitters, at_receivers = (
        (1 + tolerances.gain * complex_normal(rng, (len(k), count)))
        * np.exp(1j * k * tolerances.position * rng.standard_normal(count))
        for count in field.shape[1:]
    )
    spread = deviation(rig, field) * (1 + tolerances.noise * rng.random())
    errors = at_transmitters[:, :, None] * at_receivers[:, None, :]
    return field * errors + spread * complex_normal(rng, field.shape)
