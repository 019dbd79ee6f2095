"""What transmitters send and receivers see, in a uniform plane.

The time factor is exp(-iωt), and points are complex numbers x + iy in metres. A unit line source
radiates Φ(x, y) = (i/4) H₀⁽¹⁾(k|x - y|), whose far field in the direction d is γ exp(-ik d·y),
with γ = exp(iπ/4) / √(8πk).
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from inverlab.arrays import Complex, Floats
from inverlab_scattering.bessel import cis, hankel0, hankel01

_kernel = njit(cache=True, nogil=True, error_model="numpy")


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
    if transmitters.radius is None:
        trace = cis(_phases(k, directions, z))
        _plane_trace(k, directions, n, w, trace)
    else:
        sources = transmitters.radius * directions
        kr = _separations(k, sources, z)
        trace, h1 = hankel01(kr)
        _line_trace(k, sources, z, n, w, kr, h1, trace)
    return trace.reshape(*np.shape(points), len(directions))


def _field(k: float, transmitters: Antennas, points: Complex, amplitude: complex) -> Complex:
    z, directions = _flat(points), _directions(transmitters)
    if transmitters.radius is None:
        field = cis(_phases(float(k), directions, z))
    else:
        field = hankel0(_separations(float(k), transmitters.radius * directions, z))
        amplitude *= 0.25j
    if amplitude != 1:
        _scale(field.reshape(-1), complex(amplitude))
    return field.reshape(*np.shape(points), len(directions))


def _directions(antennas: Antennas) -> Complex:
    return np.exp(1j * np.asarray(antennas.angles, np.float64))


def _flat(values: Complex) -> Complex:
    # A copy, since a read-only array would have Numba compile every kernel again.
    return np.array(values, np.complex128, order="C").reshape(-1)


@njit(forceinline=True)
def _dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@_kernel
def _phases(k: float, directions: Complex, points: Complex) -> Floats:
    out = np.empty((len(points), len(directions)))
    for p, z in enumerate(points):
        for a in range(len(directions)):
            out[p, a] = k * _dot(directions[a], z)
    return out


@_kernel
def _separations(k: float, sources: Complex, points: Complex) -> Floats:
    out = np.empty((len(points), len(sources)))
    for p, z in enumerate(points):
        for a in range(len(sources)):
            out[p, a] = k * math.sqrt(_dot(z - sources[a], z - sources[a]))
    return out


@_kernel
def _scale(field: Complex, factor: complex) -> None:
    # NumPy's complex product may round an element differently according to its place in the array.
    for i in range(len(field)):
        field[i] *= factor


@_kernel
def _plane_trace(
    k: float, directions: Complex, normals: Complex, weights: Complex, field: Complex
) -> None:
    """∇u = ik d u. Overwrites u with its trace."""
    for p, normal in enumerate(normals):
        for a in range(len(directions)):
            field[p, a] *= weights[p] + complex(0, k * _dot(normal, directions[a]))


@_kernel
def _line_trace(
    k: float,
    sources: Complex,
    points: Complex,
    normals: Complex,
    weights: Complex,
    kr: Floats,
    h1: Complex,
    h0: Complex,
) -> None:
    """∇Φ = -(ik/4) H₁(kr) (z - x)/r. Overwrites H₀ with the trace of Φ."""
    for p, z in enumerate(points):
        normal, weight = normals[p], 0.25j * weights[p]
        for a in range(len(sources)):
            slope = 0.25 * k * k * _dot(normal, z - sources[a]) / kr[p, a]
            h0[p, a] = weight * h0[p, a] + complex(slope * h1[p, a].imag, -slope * h1[p, a].real)
