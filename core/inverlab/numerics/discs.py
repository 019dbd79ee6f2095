"""Triangle meshes of a disc."""

from dataclasses import dataclass

import numpy as np
import scipy.spatial

from inverlab.arrays import Array, Floats, Ints

_GROWTH = 1.2


@dataclass(frozen=True)
class Disc:
    """A mesh of the unit disc. Its first points run anticlockwise round its edge from +x."""

    points: Floats
    triangles: Ints


def disc(rim: int, spacing: float, symmetry: int = 1) -> Disc:
    """Rings of nodes, whose spacing grows from that on the rim to `spacing` further in.

    Where it can be, each ring's count is a multiple of `symmetry`.
    """
    rings, radius, count, step = list[Array](), 1.0, rim, 2 * np.pi / rim
    while radius > step / 2:
        turn = (np.arange(count) + len(rings) % 2 / 2) / count
        rings.append(radius * np.exp(2j * np.pi * turn))
        radius -= step * np.sqrt(3) / 2
        step = min(step * _GROWTH, max(spacing, step))
        count = max(round(2 * np.pi * radius / step), 4)
        if count > 2 * symmetry:
            count = round(count / symmetry) * symmetry
    points = np.append(np.concatenate(rings), 0j)[:, None].view(float)
    return Disc(points, scipy.spatial.Delaunay(points).simplices.astype(int))
