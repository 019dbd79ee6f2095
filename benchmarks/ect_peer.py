"""The reference sensor in scikit-fem and SuperLU: a peer to time, and a source of foreign data.

It shares nothing with inverlab's solver: quadratic triangles cover the bore and the wall alike,
refined towards the electrodes' edges, with the permittivity taken at each quadrature point.
"""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import scipy.spatial
import skfem
from scipy.constants import epsilon_0

from inverlab.arrays import Floats

ELECTRODES, LENGTH = 16, 0.1
PIPE, SHIELD = 53 / 50, 63 / 50
PAIRS = np.triu_indices(ELECTRODES, 1)

EXACT = {
    "empty": [33.05581, 0.88462, 0.36955, 0.22037, 0.15706, 0.12631, 0.11170, 0.10734],
    "full": [41.32191, 3.56098, 1.53637, 0.92137, 0.65813, 0.52983, 0.46877, 0.45054],
    "core": [32.86882, 0.80056, 0.37273, 0.27592, 0.23961, 0.22187, 0.21302, 0.21029],
}
"""In pF/m, by the electrodes' separation. The core has half the bore's radius."""
FILLED = {
    "empty": lambda z: abs(z) < 0,
    "full": lambda z: abs(z) < 2,
    "core": lambda z: abs(z) < 0.5,
}


def worst_error(frames: Floats) -> float:
    """Against the exact table, for frames of its three scenes."""
    apart = PAIRS[1] - PAIRS[0]
    exact = np.array(list(EXACT.values()))[:, np.minimum(apart, ELECTRODES - apart) - 1]
    return float(np.abs(frames / (exact * 1e-12 * LENGTH) - 1).max())


def _ring(radius: float, count: int) -> np.ndarray:
    return radius * np.exp(2j * np.pi * np.arange(count) / count)


class Peer:
    def __init__(self, spacing: float, refinements: int) -> None:
        """`spacing` is that of the bore's nodes, in bore radii."""
        inner = np.linspace(0, 1, round(1 / spacing) + 1)[1:-1]
        rings = [[0], *(_ring(r, round(2 * np.pi * r / spacing)) for r in inner)]
        rings += [_ring(r, 160) for r in (1, PIPE, 1.14, SHIELD)]
        points = np.concatenate(rings)[:, None].view(float)
        mesh = skfem.MeshTri(points.T.copy(), scipy.spatial.Delaunay(points).simplices.T.copy())
        edges = (_ring(PIPE, ELECTRODES)[:, None] * np.exp(np.radians([9, -9]) * 1j)).ravel()
        for _ in range(refinements):
            nodes = mesh.p[0] + 1j * mesh.p[1]
            singular = np.abs(nodes[:, None] - edges).argmin(axis=0)
            mesh = mesh.refined(np.flatnonzero(np.isin(mesh.t, singular).any(axis=0)))
        self.triangles = mesh.t.shape[1]
        basis = skfem.Basis(mesh, skfem.ElementTriP2(), intorder=4)
        x, y = basis.global_coordinates().value
        self.points = x + 1j * y
        """The quadrature points, as x + iy in bore radii."""
        centres = _polygon_radius(self.points.mean(axis=1, keepdims=True))
        self._bore, self._wall = centres < 1, np.where(centres < PIPE, 5.8, 2.2)
        slopes = np.array([field.grad for (field,) in basis.basis])
        self._local = np.einsum("idtq,jdtq,tq->tijq", slopes, slopes, basis.dx).reshape(
            self.triangles, 36, -1
        )
        places = basis.doflocs[0] + 1j * basis.doflocs[1]
        radii, turns = _polygon_radius(places), np.angle(places) * ELECTRODES / (2 * np.pi)
        live = (abs(radii - PIPE) < 1e-9) & (abs(turns - turns.round()) < 0.4 + 1e-9)
        free = ~live & (radii < SHIELD - 1e-9)
        self._free = int(free.sum())
        number = np.where(free, free.cumsum() - 1, self._free + ELECTRODES)
        number[live] = self._free + turns[live].round().astype(int) % ELECTRODES
        dofs, self._size = number[basis.element_dofs.T], self._free + ELECTRODES + 1
        keys = (dofs[:, :, None] * self._size + dofs[:, None, :]).ravel()
        keys, self._entries = np.unique(keys, return_inverse=True)
        self._pattern = (
            keys % self._size,
            np.searchsorted(keys, np.arange(self._size + 1) * self._size),
        )

    def __call__(self, filled: np.ndarray) -> Floats:
        """The capacitances in farads, given whether each of `points` is filled."""
        permittivity = np.where(self._bore, 1 + 3.2 * filled, self._wall)
        data = np.bincount(self._entries, (self._local @ permittivity[..., None]).ravel())
        stiffness, n = scipy.sparse.csc_array((data, *self._pattern)), self._free
        factors = scipy.sparse.linalg.splu(
            stiffness[:n, :n], "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        coupling = stiffness[:n, n:-1].toarray()
        reduced = stiffness[n:-1, n:-1].toarray() - coupling.T @ factors.solve(coupling)
        return -epsilon_0 * LENGTH * reduced[PAIRS]


def _polygon_radius(points: np.ndarray) -> Floats:
    """The radius of the ring of 160 straight sides that passes through each point."""
    half = np.pi / 160
    return abs(points) * np.cos(np.angle(points) % (2 * half) - half) / np.cos(half)
