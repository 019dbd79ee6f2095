"""What transmitters send and receivers see, in a uniform plane.

The time factor is exp(-iωt), and points are complex numbers x + iy in metres. A unit line source
radiates Φ(x, y) = (i/4) H₀⁽¹⁾(k|x - y|), whose far field in the direction d is γ exp(-ik d·y),
with γ = exp(iπ/4) / √(8πk).
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from inverlab.arrays import Complex, Floats
from inverlab.numerics.compiling import helper, kernel
from inverlab_scattering.bessel import bessel, cos_sin

_CHUNK_PAIRS = 2**13  # Keeps the intermediate arrays in the cache.


@dataclass(frozen=True)
class Antennas:
    """Unit line sources or point receivers on a circle about the origin, at `angles` in radians.

    With no `radius` they are in the far field. A transmitter's angle is then the direction in
    which its plane wave travels, and a receiver's is the direction of observation.
    """

    angles: Floats
    radius: float | None


def incident(k: float, transmitters: Antennas, points: Complex) -> Complex:
    """u(z) = exp(ik d·z), or Φ(z, x_t) for a line source. Shape (..., T)."""
    return _field(k, transmitters, points, 1)


def received(k: float, receivers: Antennas, points: Complex) -> Complex:
    """γ exp(-ik d·z), or Φ(x_r, z): what is seen of a unit line source at z. Shape (..., R)."""
    transmitters, amplitude = reciprocal(k, receivers)
    return _field(k, transmitters, points, amplitude)


def reciprocal(k: float, receivers: Antennas) -> tuple[Antennas, complex]:
    """The transmitters and the factor a for which received = a · incident."""
    if receivers.radius is not None:
        return receivers, 1
    gamma = cmath.exp(0.25j * math.pi) / math.sqrt(8 * math.pi * k)
    return Antennas(np.asarray(receivers.angles, np.float64) + np.pi, None), gamma


def robin_trace(
    k: float, transmitters: Antennas, points: Complex, normals: Complex, weights: Complex
) -> Complex:
    """n·∇u + w u for the incident u, with one n and one w at each point. Shape (..., T)."""
    z, n, w = _flat(points), _flat(normals), _flat(weights)
    k, directions = float(k), _directions(transmitters)
    trace = np.empty((len(z), len(directions)), np.complex128)
    if transmitters.radius is None:
        _plane_trace(k, directions, n, w, cos_sin(_phases(k, directions, z)), trace)
    else:
        sources = transmitters.radius * directions
        kr = _separations(k, sources, z)
        _line_trace(k, sources, z, n, w, kr, bessel(kr), trace)
    return trace.reshape(*np.shape(points), len(directions))


def _field(k: float, transmitters: Antennas, points: Complex, amplitude: complex) -> Complex:
    k, z, directions = float(k), _flat(points), _directions(transmitters)
    field = np.empty((len(z), len(directions)), np.complex128)
    step = 1 + _CHUNK_PAIRS // (1 + len(directions))
    for start in range(0, len(z), step):
        chunk, out = z[start : start + step], field[start : start + step]
        if transmitters.radius is None:
            _join(complex(amplitude), cos_sin(_phases(k, directions, chunk)), out)
        else:
            kr = _separations(k, transmitters.radius * directions, chunk)
            _join(0.25j * amplitude, bessel(kr), out)
    return field.reshape(*np.shape(points), len(directions))


def _directions(antennas: Antennas) -> Complex:
    return np.exp(1j * np.asarray(antennas.angles, np.float64))


def _flat(values: Complex) -> Complex:
    # A copy, since a read-only array would have Numba compile every kernel again.
    return np.array(values, np.complex128, order="C").reshape(-1)


@helper
def _dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@kernel
def _phases(k: float, directions: Complex, points: Complex) -> Floats:
    out = np.empty((len(points), len(directions)))
    for p in range(len(points)):
        z = points[p]
        for a in range(len(directions)):
            out[p, a] = k * _dot(directions[a], z)
    return out


@kernel
def _separations(k: float, sources: Complex, points: Complex) -> Floats:
    out = np.empty((len(points), len(sources)))
    for p in range(len(points)):
        z = points[p]
        for a in range(len(sources)):
            out[p, a] = k * math.sqrt(_dot(z - sources[a], z - sources[a]))
    return out


@kernel
def _join(factor: complex, parts: Floats, out: Complex) -> None:
    for p in range(out.shape[0]):
        for a in range(out.shape[1]):
            out[p, a] = factor * complex(parts[0, p, a], parts[1, p, a])


@kernel
def _plane_trace(
    k: float, directions: Complex, normals: Complex, weights: Complex, parts: Floats, out: Complex
) -> None:
    """∇u = ik d u."""
    for p in range(len(normals)):
        normal, weight = normals[p], weights[p]
        for a in range(len(directions)):
            factor = weight + complex(0, k * _dot(normal, directions[a]))
            out[p, a] = factor * complex(parts[0, p, a], parts[1, p, a])


@kernel
def _line_trace(
    k: float,
    sources: Complex,
    points: Complex,
    normals: Complex,
    weights: Complex,
    kr: Floats,
    parts: Floats,
    out: Complex,
) -> None:
    """∇Φ = -(ik/4) H₁(kr) (z - x)/r."""
    for p in range(len(points)):
        z, normal, weight = points[p], normals[p], 0.25j * weights[p]
        for a in range(len(sources)):
            slope = 0.25 * k * k * _dot(normal, z - sources[a]) / kr[p, a]
            j0, y0, j1, y1 = parts[0, p, a], parts[1, p, a], parts[2, p, a], parts[3, p, a]
            out[p, a] = weight * complex(j0, y0) + complex(slope * y1, -slope * j1)
