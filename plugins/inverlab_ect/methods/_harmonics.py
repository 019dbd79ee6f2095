"""Smooth functions on the bore, J_m(kr) exp(imθ), in which a turn is a change of phase."""

import numpy as np
import scipy.special

from inverlab.arrays import Floats, Ints
from inverlab_ect.images import pixel_grid
from inverlab_ect.rig import Geometry

_REACH = 1.15
"""They vanish at this radius, which leaves them free on the rim."""


def harmonics(geometry: Geometry, count: int) -> tuple[Floats, Ints, Floats]:
    """The smoothest, with θ from electrode 1 towards electrode 2.

    Gives their cosine and sine parts (count, 2, pixel in the bore), each m, and each k.
    """
    most = int(3 * np.sqrt(count)) + 2
    zeros = np.array([scipy.special.jn_zeros(m, most // 3 + 1) for m in range(most)])
    orders, ranks = np.unravel_index(np.argsort(zeros, axis=None)[:count], zeros.shape)
    wavenumbers = zeros[orders, ranks] / _REACH
    points = pixel_grid(geometry).points * np.exp(-1j * geometry.first_angle)
    angles = np.angle(points) * (-1 if geometry.numbering == "clockwise" else 1)
    radii, ring = np.unique(np.abs(points).round(9), return_inverse=True)
    radial = scipy.special.jv(orders[:, None], wavenumbers[:, None] * radii)[:, ring]
    radial /= np.sqrt(np.mean(radial**2, axis=1, keepdims=True))
    phases = orders[:, None] * angles
    parts = radial[:, None] * np.stack([np.cos(phases), np.sin(phases)], axis=1)
    return parts.astype(np.float32), orders, wavenumbers
