"""∇·(σ∇u) = 0 on a triangle mesh, for many σ at once, as seen from a few terminals.

Whatever never changes (a pipe wall, a shield, contact impedances) is given once, as a matrix on the
mesh's rim and the terminals. A Cholesky factorisation that stops before the terminals then leaves
their admittance matrix, with no solves.
"""

from collections.abc import Iterator

import numpy as np

from inverlab.arrays import Complex, Floats, Ints
from inverlab.numerics import fronts
from inverlab.numerics.compiling import kernel
from inverlab.numerics.dissection import Front, dissect
from inverlab.numerics.fronts import LANES, Plan
from inverlab.numerics.simd import aligned


class Laplace:
    """Linear elements, with σ constant on each triangle. Any thread may call it.

    `points` are (node, 2) and `triangles` (triangle, 3). `outside` is the symmetric stiffness
    matrix of all that lies beyond the mesh: first on the nodes in `rim`, then on the terminals.
    σ is (scene, triangle), or (scene, triangle, 3) for the xx, xy and yy parts of a tensor.
    """

    def __init__(self, points: Floats, triangles: Ints, rim: Ints, outside: Floats) -> None:
        self.points, self.triangles = points, triangles
        self.terminals = len(outside) - len(rim)
        corners = points[triangles]
        opposite = np.roll(corners, -1, axis=1) - np.roll(corners, 1, axis=1)
        areas = np.abs(np.linalg.det(opposite[:, :2])) / 2
        # Each hat function's gradient as x + iy, times √area and a sign that no product sees.
        self._slopes = opposite @ np.array([1j, -1]) / np.sqrt(4 * areas)[:, None]
        terminals = len(points) + np.arange(self.terminals)
        inner = dissect(points, triangles, np.setdiff1d(np.arange(len(points)), rim))
        root = Front(np.concatenate([inner.own, rim]), terminals, inner.children)
        kept = np.concatenate([rim, terminals])
        self._plan, depths = _plan(root, triangles, self._slopes, kept, outside)
        sizes = fronts.vectors(np.diff(self._plan.node_starts))
        self._apart = np.concatenate([[0], np.cumsum(sizes)])
        # Unless potentials are wanted, fronts of one depth share their memory and stay in cache.
        widest = np.array([sizes[depths == depth].max() for depth in range(depths.max() + 1)])
        self._shared = np.append((np.cumsum(widest) - widest)[depths], widest.sum())
        rows = len(root.own) + np.arange(self.terminals)
        self._corner = fronts.entry(np.maximum.outer(rows, rows), np.minimum.outer(rows, rows))

    def admittance(self, sigma: Floats) -> Floats:
        """Y (scene, terminal, terminal): flux = Y · potential."""
        out = np.empty((len(sigma), self.terminals, self.terminals))
        for at, memory in self._factors(sigma, self._shared):
            out[at] = np.moveaxis(memory[self._corner], -1, 0)[: len(out[at])]
        return out

    def potentials(self, sigma: Floats) -> tuple[Floats, Floats]:
        """Y, and u (scene, node, terminal) with that terminal at 1 and the others at 0."""
        count, nodes = self.terminals, len(self.points)
        admittance, out = np.empty((len(sigma), count, count)), np.empty((len(sigma), nodes, count))
        values = aligned((nodes + count, -(-count // 4) * 4, LANES), np.float64)
        values[nodes + np.arange(count), np.arange(count)] = 1
        for at, memory in self._factors(sigma, self._apart):
            fronts.substitute(self._plan, self._apart, memory, values)
            admittance[at] = np.moveaxis(memory[self._corner], -1, 0)[: len(out[at])]
            out[at] = np.moveaxis(values[:nodes, :count], -1, 0)[: len(out[at])]
        return admittance, out

    def sensitivity(self, fields: Floats, pairs: Ints) -> Floats:
        """∫ ∇u_i·∇u_j over each triangle, as (triangle, pair), for one scene's `fields` (node, i).

        For the terminals' own potentials, this is the derivative of Y_ij by the triangle's σ.
        """
        out = np.empty((len(self.triangles), len(pairs)))
        _products(self._slopes, self.triangles, fields, pairs, out)
        return out

    def _factors(self, sigma: Floats, starts: Ints) -> Iterator[tuple[slice, Floats]]:
        if sigma.ndim == 2:
            sigma = sigma[..., None] * np.array([1, 0, 1])
        if sigma.shape[1:] != (len(self.triangles), 3):
            raise ValueError(f"σ needs {len(self.triangles)} triangles, not {sigma.shape[1:]}.")
        sigma = np.ascontiguousarray(sigma, float).reshape(len(sigma), -1)
        memory = aligned((starts[-1], LANES), np.float64)
        coefficients = aligned((sigma.shape[1] + 3, LANES), np.float64)
        coefficients[-3] = 1  # That of the outside.
        for start in range(0, len(sigma), LANES):
            at = slice(start, start + LANES)
            fronts.lanes_last(sigma[at], coefficients)
            fronts.factor(self._plan, starts, coefficients, memory)
            yield at, memory


@kernel
def _products(slopes: Complex, triangles: Ints, fields: Floats, pairs: Ints, out: Floats) -> None:
    gradients = np.empty(fields.shape[1], np.complex128)
    for t in range(len(triangles)):
        a, b, c = fields[triangles[t, 0]], fields[triangles[t, 1]], fields[triangles[t, 2]]
        for i in range(len(gradients)):
            gradients[i] = slopes[t, 0] * a[i] + slopes[t, 1] * b[i] + slopes[t, 2] * c[i]
        for p in range(len(pairs)):
            first, second = gradients[pairs[p, 0]], gradients[pairs[p, 1]]
            out[t, p] = first.real * second.real + first.imag * second.imag


def _plan(
    root: Front, triangles: Ints, slopes: Complex, kept: Ints, outside: Floats
) -> tuple[Plan, Ints]:
    """The factorisation's tables, and the depth of each front."""
    tree, parents, depths, visits, order = list[Front](), [], [], [], []

    def walk(front: Front, parent: int, depth: int) -> None:
        visits.append(index := len(tree))
        tree.append(front)
        parents.append(parent)
        depths.append(depth)
        for child in front.children:
            walk(child, index, depth + 1)
        visits.append(~index)
        order.append(front.own)

    walk(root, 0, 0)
    rank = np.argsort(np.concatenate([*order, root.border]))
    members = [np.concatenate([f.own, f.border[np.argsort(rank[f.border])]]) for f in tree]
    sizes, nodes = np.array([len(each) for each in members]), np.concatenate(members)
    node_starts = np.concatenate([[0], np.cumsum(sizes)])
    keys = np.repeat(np.arange(len(tree)), sizes) * len(rank) + rank[nodes]

    def row(front: Ints, node: Ints) -> Ints:
        return np.searchsorted(keys, front * len(rank) + rank[node]) - node_starts[front]

    owner = np.zeros(len(rank), int)
    for index, front in enumerate(tree):
        owner[front.own] = index
    i, j = np.tril_indices(3)
    k, m = np.nonzero(np.tril(outside))
    ends = np.array([np.append(triangles[:, i], kept[k]), np.append(triangles[:, j], kept[m])])
    a, b = slopes[:, i].ravel(), slopes[:, j].ravel()
    stiffness = np.column_stack([a.real * b.real, (a * b).imag, a.imag * b.imag])
    weights = np.vstack([stiffness, np.outer(outside[k, m], [1, 0, 0])])
    sources = np.append(np.repeat(np.arange(len(triangles)), len(i)), [len(triangles)] * len(k))
    earlier, later = np.take_along_axis(ends, np.argsort(rank[ends], axis=0), axis=0)
    homes = owner[earlier]
    targets = fronts.entry(row(homes, later), row(homes, earlier))
    by_front = np.lexsort([targets, homes])
    plan = Plan(
        visits=np.array(visits),
        parents=np.array(parents),
        pivots=np.array([len(front.own) for front in tree]),
        node_starts=node_starts,
        nodes=nodes,
        places=row(np.repeat(parents, sizes), nodes),
        term_starts=np.searchsorted(homes[by_front], np.arange(len(tree) + 1)),
        targets=targets[by_front].astype(np.int32),
        sources=sources[by_front].astype(np.int32),
        weights=weights[by_front],
    )
    return plan, np.array(depths)
