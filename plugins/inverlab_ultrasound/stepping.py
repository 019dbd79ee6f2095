"""The time loop of one shot, on a staggered grid of fourth order.

    v ← v - B (Dp + ψ),    p ← p - K (D·v + φ) + sources

v[i] lies half a cell after p[i]. Each field is one flat run of aligned rows. Outside the grid B and
K are zero, so no loop tests for an edge.
"""

from typing import Any, NamedTuple

import numpy as np

from inverlab.arrays import Floats, Ints
from inverlab.numerics.compiling import helper, kernel
from inverlab.numerics.simd import BYTES, fma, load, splat, store

LANES = BYTES // 4
HALO = 2
NEAR = 9 / 8
"""The weight of the nearer two points of a difference. B and K include it."""
FIELDS = 7

_FAR = np.float32(-1 / 27)
_REST = np.float32(1e-12)
"""An even pressure that moves nothing. It rounds away the far tails of a wave, which would
otherwise be denormal numbers, and many times slower."""


class Medium(NamedTuple):
    stiffness: Floats
    across: Floats
    down: Floats
    """K, and B on the faces along x and y, each (row, column) and times Δt / h."""
    columns: Floats
    rows: Floats
    """The absorbing layer's a and b on faces, then on nodes."""
    inner: Ints
    """The first column, last column + 1, first row and last row + 1 that absorb nothing."""


class Points(NamedTuple):
    """Element e is the sum of `weights` times `cells`, from starts[e] to starts[e + 1]."""

    starts: Ints
    cells: Ints
    weights: Floats


@helper
def _difference(field: Floats, at: int, step: int) -> Any:
    """Midway between `at` and the next along `step`."""
    far = load(field, at + 2 * step) - load(field, at - step)
    return fma(splat(_FAR), far, load(field, at + step) - load(field, at))


@helper
def _absorbed(slope: Any, memory: Floats, at: int, a: Any, b: Any) -> Any:
    held = fma(a, load(memory, at), b * slope)
    store(memory, at, held)
    return slope + held


@helper
def _step(medium: Medium, fields: Floats) -> None:
    """One sweep. The pressure follows a row behind the velocities, while they are in cache."""
    stiffness, across, down, columns, rows, inner = medium
    height, width = stiffness.shape
    size, left, right, top, bottom = fields[0].size, inner[0], inner[1], inner[2], inner[3]
    vx, vy, psi_x, psi_y, phi_x, phi_y = size, 2 * size, 3 * size, 4 * size, 5 * size, 6 * size
    for row in range(HALO, height - HALO + 1):
        if row < height - HALO:
            edge, a, b = row < top or row >= bottom, splat(rows[0, row]), splat(rows[1, row])
            for column in range(0, width, LANES):
                at = row * width + column
                dx, dy = _difference(fields, at, 1), _difference(fields, at, width)
                if column < left or column + LANES > right:
                    ax, bx = load(columns, column), load(columns, width + column)
                    dx = _absorbed(dx, fields, psi_x + at, ax, bx)
                if edge:
                    dy = _absorbed(dy, fields, psi_y + at, a, b)
                store(fields, vx + at, load(fields, vx + at) - load(across, at) * dx)
                store(fields, vy + at, load(fields, vy + at) - load(down, at) * dy)
        if row > HALO:
            edge = row <= top or row > bottom
            a, b = splat(rows[2, row - 1]), splat(rows[3, row - 1])
            for column in range(0, width, LANES):
                at = (row - 1) * width + column
                dx = _difference(fields, vx + at - 1, 1)
                dy = _difference(fields, vy + at - width, width)
                if column < left or column + LANES > right:
                    ax, bx = load(columns, 2 * width + column), load(columns, 3 * width + column)
                    dx = _absorbed(dx, fields, phi_x + at, ax, bx)
                if edge:
                    dy = _absorbed(dy, fields, phi_y + at, a, b)
                store(fields, at, load(fields, at) - load(stiffness, at) * (dx + dy))


@kernel
def advance(
    medium: Medium,
    fields: Floats,
    sources: Points,
    drive: Floats,
    receivers: Points,
    traces: Floats,
    kept: Floats,
    every: int,
    first: int,
) -> None:
    """From rest, one step for each row of `drive` (step, source).

    `traces` (step, receiver) get the pressure before each step. `kept` (snapshot, 2, row, column)
    gets it before and after step `first`, and so on for `every` steps.
    """
    fields[:] = 0
    fields[0] = _REST
    pressure = fields[0].ravel()
    for step in range(len(drive)):
        _gather(pressure, receivers, traces[step])
        snapshot, wait = divmod(step - first, every)
        keeping = wait == 0 and 0 <= snapshot < len(kept)
        if keeping:
            _copy(pressure, kept[snapshot, 0])
        _step(medium, fields)
        for source in range(drive.shape[1]):
            for k in range(np.uintp(sources.starts[source]), np.uintp(sources.starts[source + 1])):
                pressure[sources.cells[k]] += sources.weights[k] * drive[step, source]
        if keeping:
            _copy(pressure, kept[snapshot, 1])


@helper
def _gather(pressure: Floats, points: Points, out: Floats) -> None:
    starts, cells, weights = points
    for element in range(len(out)):
        total = np.float32(0)
        for k in range(np.uintp(starts[element]), np.uintp(starts[element + 1])):
            total += weights[k] * pressure[cells[k]]
        out[element] = total


@helper
def _copy(field: Floats, out: Floats) -> None:
    for at in range(0, field.size, LANES):
        store(out, at, load(field, at))


@kernel
def correlate(forward: Floats, backward: Floats, top: int, bottom: int, sums: Floats) -> None:
    """Add to `sums` (3, row, column) the products of two runs' changes in time, in x and in y.

    The runs are `kept` snapshots, and the second is read from its end. Only some rows are done.
    """
    count, _, height, width = forward.shape
    size = height * width
    for snapshot in range(count):
        ours, theirs = 2 * size * snapshot, 2 * size * (count - 1 - snapshot)
        for at in range(top * width, bottom * width, LANES):
            a, b = ours + at, theirs + at
            change = load(forward, a + size) - load(forward, a)
            other = load(backward, b + size) - load(backward, b)
            store(sums, at, fma(change, other, load(sums, at)))
            for part, step in ((size, 1), (2 * size, width)):
                slopes = _difference(forward, a, step) * _difference(backward, b + size, step)
                store(sums, part + at, load(sums, part + at) + slopes)
