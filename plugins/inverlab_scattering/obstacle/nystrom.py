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
from inverlab_scattering.obstacle.curves import band_limited, points_needed, with_derivatives
from inverlab_scattering.obstacle.dense import multiply
from inverlab_scattering.waves import Antennas, received, reciprocal

MAX_NODES = 1024
Nodes = int | Literal["truth", "fast"]
_CHUNK_PAIRS = 2**17

# Few distinct counts keep the batches large.
_LADDER = np.r_[24:64:8, 64:128:16, 128:256:32, 256 : MAX_NODES + 1 : 64]


@dataclass(frozen=True)
class _Rule:
    """nodes = spare + per_wave · k max|x'| + what the shape and the antennas need, up to `most`."""

    spare: int
    per_wave: float
    tolerance: float
    """For `points_needed`. The field's own error is some tens of times less."""
    decay: float
    """How many factors of e the spectrum of the nearest antenna's field must fall by."""
    most: int


# Fitted so that 99 random scenes in 100 are within 1e-3 and 1e-6.
_FAST = _Rule(spare=8, per_wave=3.25, tolerance=0.015, decay=8, most=256)
_TRUTH = _Rule(spare=16, per_wave=4, tolerance=1e-4, decay=16, most=MAX_NODES)

# glibc hands freed memory back to the system above a threshold that follows the largest block it
# has seen freed. Until that is raised, faulting in each chunk's arrays costs as much as the solve.
np.empty(2**24, np.uint8)


@dataclass(frozen=True)
class Linearisation:
    """Moving node j outwards by δ_j metres adds Σ_j left[t, j] right[r, j] δ_j to field[t, r]."""

    field: Complex
    left: Complex
    right: Complex


def fast_nodes(curve: Complex, k: float) -> int:
    """The node count that "fast" chooses for one curve, with the antennas well clear of it."""
    return int(_counts(curve[None], np.array([k]), "fast")[0, 0])


def scattered_field(
    curves: Complex, wavenumbers: Floats, transmitters: Antennas, receivers: Antennas, nodes: Nodes
) -> Complex:
    """u_s, or u∞ at far-field receivers, for curves (S, V) in metres. Shape (S, F, T, R).

    "truth" aims at a relative error of 1e-6, and "fast", always with fewer nodes, at 1e-3. Their
    counts stop growing at a sharp corner, which leaves up to about 1e-3 and 5e-3.
    """
    shape = len(curves), len(wavenumbers), len(transmitters.angles), len(receivers.angles)
    field = np.empty(shape, np.complex128)
    counts = _counts(curves, wavenumbers, nodes, transmitters, receivers)
    for f, k in enumerate(map(float, wavenumbers)):
        for count in np.unique(counts[f]).tolist():
            group = np.flatnonzero(counts[f] == count)
            step = max(1, _CHUNK_PAIRS // (count * (8 + sum(shape[2:]))))
            for start in range(0, len(group), step):
                chunk = group[start : start + step]
                jets = band_limited(curves[chunk], count)
                field[chunk, f] = _radiate(jets, k, densities(jets, k, transmitters), receivers)
    return field


def linearise(
    curve: Complex, k: float, transmitters: Antennas, receivers: Antennas, nodes: int
) -> Linearisation:
    """δu = -h Σ_j ψ_j(transmitter) ψ_j(receiver) δ_j / s_j, on the curve resampled to `nodes`.

    The sum aliases a displacement of order m unless there are some m nodes more than ψ needs.
    """
    k, jets = float(k), band_limited(curve, nodes)[None]
    adjoint, amplitude = reciprocal(k, receivers)
    both = densities(jets, k, transmitters, adjoint)
    forward, backward = both[:, : len(transmitters.angles)], both[0, len(transmitters.angles) :]
    return Linearisation(
        field=_radiate(jets, k, forward, receivers)[0],
        left=forward[0] * (-2 * np.pi / nodes / np.abs(jets[0, 1])),
        right=backward * amplitude,
    )


def _counts(curves: Complex, wavenumbers: Floats, nodes: Nodes, *antennas: Antennas) -> Ints:
    """The node count (F, S) of each curve, which depends on no other curve."""
    if not isinstance(nodes, str):
        return np.full((len(wavenumbers), len(curves)), nodes)
    rules = (_FAST,) if nodes == "fast" else (_FAST, _TRUTH)
    z, velocity = with_derivatives(curves, max(curves.shape[-1], 32), 1).swapaxes(0, 1)
    speeds = np.abs(velocity)
    waves = np.outer(wavenumbers, speeds.max(axis=-1))
    limit = (MAX_NODES - rules[-1].spare) / rules[-1].per_wave
    if (waves > limit).any():
        raise InputError(
            f"At the widest spacing of its vertices, an outline would be {np.nanmax(waves):.0f} "
            f"wavelengths long, and {MAX_NODES} nodes can follow {limit:.0f}. Check the units, "
            "space the vertices evenly, or lower the frequency."
        )
    # The field of an antenna at a distance g has orders that fall as exp(-|m| g/s).
    nearness = np.zeros(len(curves))
    for radius in {each.radius for each in antennas if each.radius is not None}:
        gaps = np.maximum(np.abs(np.abs(z) - radius), 1e-9 * radius)
        nearness = np.maximum(nearness, (speeds / gaps).max(axis=-1))
    shapes = points_needed(curves, tuple(rule.tolerance for rule in rules), rules[-1].most)
    rungs = np.full(waves.shape, -1)
    # Each rule stands at least a rung above the one before, so "fast" leaves the top one free.
    for top, (rule, shape) in enumerate(zip(rules, shapes.T, strict=True), len(_LADDER) - 2):
        geometry = np.minimum(np.hypot(shape, rule.decay * nearness), rule.most)
        wanted = np.searchsorted(_LADDER, rule.spare + rule.per_wave * waves + geometry)
        rungs = np.clip(wanted, rungs + 1, top)
    return _LADDER[rungs]


def _radiate(jets: Complex, k: float, densities: Complex, receivers: Antennas) -> Complex:
    return multiply(densities, received(k, receivers, jets[:, 0]), -2 * np.pi / jets.shape[-1])
