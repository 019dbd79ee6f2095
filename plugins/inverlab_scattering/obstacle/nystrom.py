"""Scattering by a sound-soft obstacle, by Nyström's method on the combined-field equation.

    B ψ = 2 (n·∇u_inc - iη s u_inc),    u_s = -h Σ_j ψ_j Φ(·, x_j)

ψ is the normal derivative of the total field times the speed s = |x'|. Curves must be simple and
anticlockwise: any other gives a wrong answer, not an error.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from inverlab.arrays import Complex, Floats, Ints
from inverlab.errors import InputError
from inverlab_scattering.obstacle.assembly import densities
from inverlab_scattering.obstacle.curves import with_derivatives
from inverlab_scattering.obstacle.dense import multiply
from inverlab_scattering.waves import Antennas, received, reciprocal

MAX_NODES = 1024
Nodes = int | Literal["truth", "fast"]
_CHUNK_PAIRS = 2**17

# glibc hands freed memory back to the system above a threshold that follows the largest block it
# has seen freed. Until that is raised, faulting in each chunk's arrays costs as much as the solve.
np.empty(2**24, np.uint8)


@dataclass(frozen=True)
class Linearisation:
    """Moving node j outwards by δ_j metres adds Σ_j left[t, j] right[r, j] δ_j to field[t, r]."""

    field: Complex
    left: Complex
    right: Complex


def _counts(curves: Complex, k: float, nodes: Nodes) -> Ints:
    if not isinstance(nodes, str):
        return np.full(len(curves), nodes)
    waves = k * np.abs(with_derivatives(curves, 128, 1)[:, 1]).max(axis=-1)
    counts = 8 * np.ceil(((64 if nodes == "truth" else 32) + 4.5 * waves) / 8).astype(int)
    if (counts > MAX_NODES).any():
        raise InputError(f"An outline is {waves.max():.0f} wavelengths long. Check the units.")
    return counts


def fast_nodes(curve: Complex, k: float) -> int:
    """The node count that "fast" chooses for one curve."""
    return int(_counts(curve[None], k, "fast")[0])


def scattered_field(
    curves: Complex, wavenumbers: Floats, transmitters: Antennas, receivers: Antennas, nodes: Nodes
) -> Complex:
    """u_s, or u∞ at far-field receivers, for curves (S, V) in metres. Shape (S, F, T, R)."""
    shape = len(curves), len(wavenumbers), len(transmitters.angles), len(receivers.angles)
    field = np.empty(shape, np.complex128)
    for f, k in enumerate(map(float, wavenumbers)):
        counts = _counts(curves, k, nodes)
        for count in np.unique(counts).tolist():
            group, step = (
                np.flatnonzero(counts == count),
                max(1, _CHUNK_PAIRS // (count * (8 + sum(shape[2:])))),
            )
            for start in range(0, len(group), step):
                chunk = group[start : start + step]
                jets = with_derivatives(curves[chunk], count, 2)
                field[chunk, f] = _radiate(jets, k, densities(jets, k, transmitters), receivers)
    return field


def linearise(
    curve: Complex, k: float, transmitters: Antennas, receivers: Antennas, nodes: int
) -> Linearisation:
    """δu = -h Σ_j ψ_j(transmitter) ψ_j(receiver) δ_j / s_j, on the curve resampled to `nodes`."""
    k, jets = float(k), with_derivatives(curve, nodes, 2)[None]
    adjoint, amplitude = reciprocal(k, receivers)
    both = densities(jets, k, transmitters, adjoint)
    forward, backward = both[:, : len(transmitters.angles)], both[0, len(transmitters.angles) :]
    return Linearisation(
        field=_radiate(jets, k, forward, receivers)[0],
        left=forward[0] * (-2 * np.pi / nodes / np.abs(jets[0, 1])),
        right=backward * amplitude,
    )


def _radiate(jets: Complex, k: float, densities: Complex, receivers: Antennas) -> Complex:
    return multiply(densities, received(k, receivers, jets[:, 0]), -2 * np.pi / jets.shape[-1])
