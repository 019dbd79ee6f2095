"""The pipe, fill, electrodes and shield, reduced once to a matrix on the bore's rim.

Laplace's equation keeps its form in (ln r, θ), where the ring around one electrode is a rectangle.
That rectangle is meshed with quadratic elements, graded towards the singular edges.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

from inverlab.arrays import Floats
from inverlab_ect.rig import TURN, Geometry

_FINEST = 2e-3
"""The smallest cell, over the smallest feature."""
_GROWTH = 3.0
_NEAR = 1e-11


def nodes_a_pitch(geometry: Geometry) -> int:
    """Rim nodes that resolve the field. Its harmonic m fades across the wall as (bore/pipe)^m."""
    nearest = min(geometry.pipe_radius, geometry.guard_radius or np.inf)
    around = np.clip(7.4 / np.log(nearest / geometry.bore_radius), 128, 512)
    return max(8, 4 * int(np.ceil(around / geometry.electrodes / 4)))


def outside(geometry: Geometry, rim: int) -> Floats:
    """The stiffness on `rim` even points, then the electrodes, both anticlockwise from +x.

    The potential between the points is their trigonometric interpolant.
    """
    stiffness, depth, angle = _sector(geometry)
    count, on_rim = geometry.electrodes, depth < _NEAR
    seam, level = np.unique(np.round(depth[~on_rim], 10), return_inverse=True)
    kept = rim + count
    ring = np.zeros((kept + count * len(seam),) * 2)
    for e in range(count):
        apart = (angle[on_rim, None] + e * geometry.pitch) * rim / TURN - np.arange(rim)
        apart = (apart + rim / 2) % rim - rim / 2
        between = np.sinc(apart) / np.sinc(apart / rim) * np.cos(np.pi * apart / rim)
        spread = scipy.linalg.block_diag(between, np.eye(len(level) + 1))
        sides = kept + (e + (angle[~on_rim] > 0)) % count * len(seam) + level
        places = np.concatenate([np.arange(rim), sides, [rim + e]])
        ring[np.ix_(places, places)] += spread.T @ stiffness @ spread
    seams = scipy.linalg.solve(ring[kept:, kept:], ring[kept:, :kept], assume_a="pos")
    return ring[:kept, :kept] - ring[:kept, kept:] @ seams


@lru_cache(4)
def _sector(geometry: Geometry) -> tuple[Floats, Floats, Floats]:
    """One electrode's stiffness on its rim, then its sides, then itself; and where those lie."""
    import skfem
    from skfem.helpers import dot, grad

    radii = geometry.pipe_radius, geometry.shield_radius, geometry.guard_radius or np.inf
    pipe, shield, guard = np.log(np.array(radii) / geometry.bore_radius)
    side, edge = geometry.pitch / 2, geometry.width / 2
    finest = _FINEST * min(pipe, shield - pipe, side - edge, edge)
    guarded = geometry.guard_radius is not None
    widest = 2 * side / nodes_a_pitch(geometry)
    half = _graded(side, [edge, side] if guarded else [edge], finest, widest)
    depths = _graded(shield, [pipe, guard] if guarded else [pipe], finest, side / 2)
    mesh = skfem.MeshQuad.init_tensor(depths, np.concatenate([-half[:0:-1], half]))
    basis = skfem.Basis(mesh, skfem.ElementQuad2(), intorder=4)
    inner, outer = geometry.pipe_permittivity, geometry.fill_permittivity
    stiffness = skfem.BilinearForm(
        lambda u, v, w: np.where(w.x[0] < pipe, inner, outer) * dot(grad(u), grad(v))
    ).assemble(basis)

    depth, angle = basis.doflocs
    on_rim, on_side = depth < _NEAR, np.abs(angle) > side - _NEAR
    earth = (depth > shield - _NEAR) | (on_side & (depth > guard - _NEAR))
    electrode = (np.abs(depth - pipe) < _NEAR) & (np.abs(angle) < edge + _NEAR)
    kept = np.concatenate([np.flatnonzero(on_rim), np.flatnonzero(on_side & ~on_rim & ~earth)])
    free = ~(on_rim | on_side | earth | electrode)
    unit = scipy.sparse.eye_array(len(depth), format="csc")
    given = scipy.sparse.hstack([unit[:, kept], scipy.sparse.csc_array(1.0 * electrode[:, None])])
    coupling = stiffness[free] @ given
    within = scipy.sparse.linalg.splu(stiffness[free][:, free].tocsc(), "MMD_AT_PLUS_A")
    reduced = (given.T @ stiffness @ given).toarray()
    return reduced - coupling.T @ within.solve(coupling.toarray()), depth[kept], angle[kept]


def _graded(end: float, singular: list[float], finest: float, widest: float) -> Floats:
    """Points from 0 to `end`, whose spacing grows from `finest` at each singular one."""
    steps = np.cumsum(np.minimum(finest * _GROWTH ** np.arange(60), widest))
    steps = np.append(steps, np.arange(steps[-1], end, widest)[1:])
    points = [np.zeros(1)]
    for start, stop in pairwise(np.unique(np.round([0, *singular, end], 13))):
        left, right = (any(abs(at - each) < _NEAR for each in singular) for at in (start, stop))
        reach = (stop - start) / (left + right)
        offsets = steps[: np.searchsorted(steps, reach) + 1]
        offsets = np.append(0, offsets * reach / offsets[-1])
        points += [start + offsets[1:]] * left + [stop - offsets[-2::-1]] * right
    return np.concatenate(points)
