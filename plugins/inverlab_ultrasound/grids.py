"""The grid of a simulation: what it can resolve, its absorbing layer, and points on it."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.special

from inverlab.arrays import Floats, Ints
from inverlab.errors import InputError
from inverlab.units import FREQUENCY, LENGTH
from inverlab_ultrasound.stepping import HALO, LANES, Points

COURANT = 6 / 7 / np.sqrt(2)
CELLS_A_WAVELENGTH = 14
"""At a Ricker pulse's centre frequency. With 10, a trace is 16% wrong after three wavelengths."""

_REFLECTION = 1e-3
_SINC_REACH, _SINC_TAPER = 4, 6.3
_ON_A_NODE = 1e-6


@dataclass(frozen=True)
class Grid:
    """Node (j, i) is at x = i h, y = j h. Lengths are in metres, and y is depth."""

    shape: tuple[int, int]
    spacing: float
    time_step: float
    frequency: float
    """The pulse's centre frequency, to which the absorbing layer is tuned."""
    fastest: float
    """No medium is faster. It fixes the absorbing layer, so that this is the same for all."""
    layer: int = 10
    """The absorbing layer's width, in cells."""
    margin: int = 0
    """Cells between the region and that layer."""

    def __post_init__(self) -> None:
        if self.time_step > (longest := COURANT * self.spacing / self.fastest):
            raise InputError(
                f"A time step of {1e9 * self.time_step:.4g} ns is unstable at {self.fastest:g} m/s "
                f"on a grid of {LENGTH.spell(self.spacing)}. "
                f"Use {0.999e9 * longest:.4g} ns or less."
            )

    def fitted(self, positions: Floats) -> "Grid":
        """With a margin, if an element between nodes would else reach into the absorbing layer."""
        places, last = positions / self.spacing, np.array(self.shape[::-1]) - 1
        near = np.minimum(places, last - places) < _SINC_REACH - 1
        between = np.abs(places - places.round()) >= _ON_A_NODE
        return replace(self, margin=_SINC_REACH - 1) if (near & between).any() else self

    @property
    def border(self) -> int:
        """Cells on each side of the region."""
        return self.layer + self.margin

    @property
    def padded(self) -> tuple[int, int]:
        """The rows and columns of a field in memory."""
        rows, columns = (count + 2 * self.border for count in self.shape)
        return rows + 2 * HALO, -(-(columns + HALO) // LANES) * LANES

    @property
    def region(self) -> tuple[slice, slice]:
        """Where the nodes lie in such a field."""
        top, left = HALO + self.border, self.border
        return slice(top, top + self.shape[0]), slice(left, left + self.shape[1])

    def check(self, speed: Floats, density: Floats) -> None:
        if speed.shape != self.shape or density.shape != self.shape:
            raise InputError(f"Speed and density must both have the shape {self.shape}.")
        if not (speed.min() > 0 and density.min() > 0 and np.isfinite(density.max())):
            raise InputError("Speed and density must be finite and above zero everywhere.")
        if speed.max() > self.fastest:
            raise InputError(
                f"The speed reaches {speed.max():g} m/s, above the grid's {self.fastest:g} m/s."
            )
        cells = speed.min() / self.frequency / self.spacing
        if cells < CELLS_A_WAVELENGTH:
            raise InputError(
                f"A grid of {LENGTH.spell(self.spacing)} gives {cells:.3g} cells a wavelength at "
                f"{FREQUENCY.spell(self.frequency)} in {speed.min():g} m/s. Use "
                f"{LENGTH.spell(0.999 * self.spacing * cells / CELLS_A_WAVELENGTH)} or less, or "
                f"at most {FREQUENCY.spell(0.999 * self.frequency * cells / CELLS_A_WAVELENGTH)}."
            )

    def absorption(self, axis: int) -> Floats:
        """a and b of ψ ← a ψ + b ∂p, on faces and then on nodes, as (4, row or column)."""
        along = np.arange(self.padded[axis]) - self.region[axis].start + np.array([[0.5], [0]])
        beyond = np.maximum(-along, along - (self.shape[axis] - 1)) - self.margin
        depth = np.clip(beyond / self.layer, 0, 1)
        damping = (
            -3 * self.fastest * np.log(_REFLECTION) / (2 * self.layer * self.spacing) * depth**2
        )
        shift = np.pi * self.frequency * (1 - depth)
        a = np.exp(-(damping + shift) * self.time_step) * (depth > 0)
        return np.stack([a, damping * (a - 1) / (damping + shift)], axis=1).reshape(4, -1)

    def points(self, positions: Floats) -> Points:
        """Elements at (element, xy). One between nodes is a windowed sinc over those around it."""
        ends = self.spacing * (np.array(self.shape[::-1]) - 1)
        if (outside := ~((positions > -1e-9) & (positions < ends + 1e-9)).all(axis=1)).any():
            x, y = map(LENGTH.spell, positions[outside.argmax()])
            raise InputError(
                f"Element {outside.argmax() + 1} is at ({x}, {y}), outside the region. Its x must "
                f"be 0 to {LENGTH.spell(ends[0])}, and its y 0 to {LENGTH.spell(ends[1])}."
            )
        cells, weights = [], []
        for x, y in positions / self.spacing:
            (rows, down), (columns, across) = _sinc(y), _sinc(x)
            rows, columns = rows + self.region[0].start, columns + self.region[1].start
            cells.append((rows[:, None] * self.padded[1] + columns).ravel())
            weights.append(np.outer(down, across).ravel())
        starts = np.cumsum([0, *map(len, cells)])
        return Points(
            starts,
            np.concatenate(cells).astype(np.uint32),
            np.concatenate(weights, dtype=np.float32),
        )


def _sinc(place: float) -> tuple[Ints, Floats]:
    if abs(place - round(place)) < _ON_A_NODE:
        return np.array([round(place)]), np.ones(1)
    nodes = int(np.floor(place)) + np.arange(1 - _SINC_REACH, _SINC_REACH + 1)
    taper = scipy.special.i0(_SINC_TAPER * np.sqrt(1 - ((nodes - place) / _SINC_REACH) ** 2))
    return nodes, np.sinc(nodes - place) * taper / scipy.special.i0(_SINC_TAPER)
