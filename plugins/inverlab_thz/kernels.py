"""The way from an element by a pixel to a receiver, as a short sum of products.

    g(d_qp) g(d_ph) = Σ_r U_r(x_q, x_p) V_r(y_q, y_p)

Fresnel's approximation is the first term, and a few more make it exact. Each factor is small,
however many elements and pixels there are, and a pixel's mean is that of its two factors.
"""

from dataclasses import dataclass

import numpy as np

from inverlab.arrays import Array, Floats
from inverlab.errors import InputError
from inverlab_thz import codes
from inverlab_thz.rig import Geometry

_SAMPLES = (48, 128, 384)


@dataclass(frozen=True)
class Axis:
    """Pixels along x or y, as the points that stand for them."""

    points: Floats
    """(pixel, point)."""
    weights: Floats
    """Each pixel's width, in cells."""


@dataclass(frozen=True)
class Kernel:
    """For one receiver and frequency. It works alike on NumPy's arrays and torch's."""

    across: Array
    """(x pixel, term and column)."""
    down: Array
    """(row, y pixel and term)."""

    def echoes(self, images: Array) -> Array:
        """Of each element alone, as (frame, element), from complex images (frame, y, x)."""
        half = (images @ self.across).reshape(len(images), self.down.shape[1], -1)
        return (self.down @ half).reshape(len(images), -1)

    def spread(self, echoes: Array) -> Array:
        """The transpose of `echoes`, without a conjugate."""
        half = self.down.T @ echoes.reshape(len(echoes), len(self.down), -1)
        return half.reshape(len(echoes), -1, self.across.shape[1]) @ self.across.T


def kernel(
    geometry: Geometry, k: float, receiver: int, x: Axis, y: Axis, distance: float, error: float
) -> Kernel:
    """By interpolation from a sample of the rows and columns, which grows until it is enough."""
    *place, height = geometry.receivers[receiver]
    squares = []
    for line, axis, centre in zip(codes.lines(geometry.aperture), (x, y), place, strict=True):
        out, back = np.broadcast_arrays(
            axis.points.ravel() - line[:, None], axis.points.ravel() - centre
        )
        squares.append(np.array([out.ravel() ** 2, back.ravel() ** 2]))

    def entries(along_x: Floats, along_y: Floats) -> Array:
        out, back = along_x[:, :, None] + along_y[:, None, :]
        out, back = np.sqrt(out + distance**2), np.sqrt(back + (distance - height) ** 2)
        return np.exp(-1j * k * (out + back)) / (out * back)

    for count in _SAMPLES:
        some_x, some_y = (each[:, _sample(each, count)] for each in squares)
        left, values, right = np.linalg.svd(entries(some_x, some_y), full_matrices=False)
        if (rank := np.count_nonzero(values > error * values[0])) <= count / 2:
            break
    else:
        raise InputError(
            "The scene spans too wide an angle from the aperture, for its wavelength. "
            "Use fewer or smaller cells, or a greater geometry.cells.distance."
        )
    u = entries(squares[0], some_y) @ right[:rank].conj().T / values[:rank]
    v = entries(some_x, squares[1]).T @ left[:, :rank].conj()
    u, v = (
        part.reshape(-1, *axis.points.shape, rank).mean(axis=2) * axis.weights[:, None]
        for part, axis in ((u, x), (v, y))
    )
    return Kernel(u.transpose(1, 2, 0).reshape(len(x.points), -1), v.reshape(len(v), -1))


def _sample(squares: Floats, count: int) -> Array:
    """Each is the farthest from those before it, so they reach every corner."""
    chosen, gaps = [0], np.full(squares.shape[1], np.inf)
    for _ in range(count - 1):
        gaps = np.minimum(gaps, np.abs(squares - squares[:, chosen[-1:]]).sum(axis=0))
        chosen.append(int(gaps.argmax()))
    return np.array(chosen)
