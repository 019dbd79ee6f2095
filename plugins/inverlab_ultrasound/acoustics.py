"""Acoustics with variable density, ρ ∂v/∂t = -∇p and ∂p/∂t = ρc² (s - ∇·v), and its adjoint."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib
import numpy as np

from inverlab.arrays import Floats
from inverlab.numerics.simd import aligned
from inverlab_ultrasound.grids import Grid
from inverlab_ultrasound.stepping import FIELDS, HALO, NEAR, Medium, Points, advance, correlate

T = TypeVar("T")

_SNAPSHOTS_A_PERIOD = 10

Residual = Callable[[int, Floats], Floats]
"""From a shot's index and its traces (receiver, step), the misfit's derivative by each sample."""


def ricker(frequency: float, time_step: float, steps: int) -> Floats:
    """A unit pulse, delayed by one and a half periods, at the half steps where sources act."""
    square = (np.pi * (frequency * time_step * (np.arange(steps) + 0.5) - 1.5)) ** 2
    return (1 - 2 * square) * np.exp(-square)


class Acoustics:
    """Each element in turn puts the volume rate `pulse` into one cell's area, and all listen.

    `elements` are (element, xy) in metres. Shots run in `threads`, by default one for each core.
    """

    def __init__(
        self, grid: Grid, elements: Floats, pulse: Floats, threads: int | None = None
    ) -> None:
        self.grid = grid.fitted(elements)
        self._points = self.grid.points(elements)
        self._count, self._threads = len(elements), threads or joblib.cpu_count()
        self._size = float(np.abs(pulse).max()) or 1.0
        self._pulse = (pulse[:, None] / self._size).astype(np.float32)

    def traces(self, speed: Floats, density: Floats, shots: Sequence[int] | None = None) -> Floats:
        """The pressure in pascals, as (shot, receiver, step)."""
        shots = range(self._count) if shots is None else shots
        medium, driven = self._medium(speed, density)
        out = np.empty((len(shots), len(self._pulse), self._count), np.float32)

        def run(indices: range) -> None:
            fields, nothing = self._buffer(FIELDS), self._buffer(0, 2)
            for index in indices:
                source = _one(driven, shots[index])
                advance(
                    medium, fields, source, self._pulse, self._points, out[index], nothing, 1, 0
                )
                out[index] *= self._size

        self._shared(run, len(shots))
        return out.transpose(0, 2, 1)

    def gradient(
        self, speed: Floats, density: Floats, residual: Residual, shots: Sequence[int] | None = None
    ) -> tuple[Floats, Floats]:
        """A misfit's derivative by the speed and by the density of each node.

        By reciprocity, the adjoint is the same solver driven by the residual, backwards in time.
        The absorbing layer is held fixed, though it takes its values from the outermost nodes.
        """
        grid, shots = self.grid, range(self._count) if shots is None else shots
        (medium, driven), steps = self._medium(speed, density), len(self._pulse)
        every = max(int(1 / (grid.frequency * grid.time_step * _SNAPSHOTS_A_PERIOD) + 1e-6), 1)
        rows, snapshots = grid.region[0], (steps - 1) // every + 1

        def run(indices: range) -> Floats:
            fields, sums, total = self._buffer(FIELDS), self._buffer(3), np.zeros((3, *grid.padded))
            forward, backward = self._buffer(snapshots, 2), self._buffer(snapshots, 2)
            heard, deaf = (np.empty((steps, n), np.float32) for n in (self._count, 0))
            for index in indices:
                source = _one(driven, shots[index])
                advance(medium, fields, source, self._pulse, self._points, heard, forward, every, 0)
                left = np.asarray(residual(index, heard.T * self._size), np.float32).T
                # A source acts through its rate of change, so it is the residual's running sum.
                drive = np.zeros_like(heard)
                np.cumsum(left[:0:-1], axis=0, out=drive[1:])
                if size := float(np.abs(drive).max()):
                    first = (steps - 1) % every
                    drive /= size
                    advance(
                        medium, fields, driven, drive, self._points, deaf, backward, every, first
                    )
                    sums[:] = 0
                    correlate(forward, backward, rows.start - 1, rows.stop, sums)
                    total += sums * size
            return total

        sums = np.sum(self._shared(run, len(shots)), axis=0) * (every * self._size)
        by_compliance = -sums[0][grid.region] / grid.time_step
        by_faces = -sums[1:] * grid.time_step * (NEAR / grid.spacing) ** 2
        # A face's buoyancy b = 2 / (ρ + ρ') falls by b² / 2 with the density on either side.
        buoyancies = np.array([medium.across, medium.down]) / (NEAR * grid.time_step / grid.spacing)
        across, down = -by_faces * buoyancies**2 / 2
        by_density = (across + np.roll(across, 1, 1) + down + np.roll(down, 1, 0))[grid.region]
        relative = by_compliance / (density * speed**2)
        return -2 * relative / speed, by_density - relative / density

    def _medium(self, speed: Floats, density: Floats) -> tuple[Medium, Points]:
        """The coefficients of a step, and the elements as sources of pressure."""
        grid = self.grid
        grid.check(speed, density)
        speed, density = (np.pad(part, grid.border, "edge") for part in (speed, density))
        scale, (height, width) = NEAR * grid.time_step / grid.spacing, density.shape
        stiffness, across, down = self._buffer(3)
        rows = slice(HALO, HALO + height)
        stiffness[rows, :width] = scale * density * speed**2
        across[rows, : width - 1] = 2 * scale / (density[:, 1:] + density[:, :-1])
        down[HALO : HALO + height - 1, :width] = 2 * scale / (density[1:] + density[:-1])
        columns = aligned((4, grid.padded[1]), np.float32)
        columns[:] = grid.absorption(1)
        y, x = grid.region
        inner = np.array([x.start, x.stop - 1, y.start, y.stop - 1])
        medium = Medium(
            stiffness, across, down, columns, grid.absorption(0).astype(np.float32), inner
        )
        starts, cells, weights = self._points
        pushes = weights * stiffness.ravel()[cells] * np.float32(grid.spacing / NEAR)
        return medium, Points(starts, cells, pushes)

    def _buffer(self, *shape: int) -> Floats:
        return aligned((*shape, *self.grid.padded), np.float32)

    def _shared(self, run: Callable[[range], T], count: int) -> list[T]:
        threads = max(min(self._threads, count), 1)
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(run, (range(first, count, threads) for first in range(threads))))


def _one(points: Points, element: int) -> Points:
    return points._replace(starts=points.starts[element : element + 2])
