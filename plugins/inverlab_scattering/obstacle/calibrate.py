"""From a VNA's readings to the scattered field, and the hard checks on both."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy.special import hankel1

from inverlab.arrays import Array, Bools, Complex
from inverlab.contracts import Step
from inverlab.errors import InputError
from inverlab.units import FREQUENCY, LENGTH
from inverlab.verdict import dead_elements
from inverlab_scattering.obstacle.physics import disc, scattered
from inverlab_scattering.obstacle.rig import Geometry, ObstacleRig, frame_layout

_DEAD = 0.05
"""An antenna that reads under this share of what it should is dead."""


def references(rig: ObstacleRig) -> dict[str, str]:
    needed = {"empty": "Take everything off the bench"}
    if rig.calibration.gain == "cylinder":
        diameter = LENGTH.spell(rig.calibration.cylinder_diameter)
        needed["cylinder"] = f"Stand the {diameter} metal cylinder on the axis"
    return needed


def cylinder_field(rig: ObstacleRig) -> Complex:
    circle = disc(0, rig.calibration.cylinder_diameter / 2, 16)
    return scattered(rig.geometry, circle[None], "truth")[0]


def direct_field(geometry: Geometry) -> Complex:
    """Φ = (i/4) H₀(kr) from each transmitter to each receiver; zero in the far field."""
    k, ours, theirs = geometry.wavenumbers, geometry.transmitters, geometry.receivers
    if not (ours.radius and theirs.radius):
        return np.zeros((len(k), ours.count, theirs.count), complex)
    sources = ours.radius * np.exp(1j * ours.antennas().angles)
    distances = np.abs(theirs.radius * np.exp(1j * theirs.antennas().angles) - sources[:, None])
    # Φ is infinite where a receiver shares its place with a transmitter.
    return 0.25j * hankel1(0, np.maximum(k[:, None, None] * distances, 0.1))


def calibrate(rig: ObstacleRig, means: Mapping[str, Array]) -> Step:
    """field = conj(reading - empty) / gain. A VNA's time factor is exp(+jωt), hence the conj."""
    layout, empty = frame_layout(rig), means["empty"]
    if rig.calibration.gain == "cylinder":
        gain = np.conj(means["cylinder"] - empty) / np.nan_to_num(cylinder_field(rig), nan=1)
        cause = "the cylinder reference reads the same as the empty one"
    else:
        gain = _direct_gain(rig.geometry, np.conj(empty))
        cause = "the empty reference has no direct wave"
    if (unusable := np.argwhere(layout.measured & ~(np.abs(gain) > 0))).size:
        f, t, r = unusable[0]
        raise InputError(
            f"Calibration fails at {FREQUENCY.spell(rig.geometry.frequencies[f])} for transmitter "
            f"{t + 1} and receiver {r + 1}: {cause}."
        )
    inverse = 1 / np.nan_to_num(gain, nan=1)
    usual = _antenna_levels(empty[None])

    def step(block: xr.Dataset) -> xr.Dataset:
        readings = block["transmission"].values
        fault = np.full(len(readings), "", object)
        for (name, levels), normal in zip(
            _antenna_levels(readings).items(), usual.values(), strict=True
        ):
            for sentence, holds in dead_elements(name, levels < _DEAD * normal).items():
                fault[holds] = sentence
        return layout.wrap(np.conj(readings - empty) * inverse).assign(fault=("frame", fault))

    return step


def faults(rig: ObstacleRig, fields: Complex) -> dict[str, Bools]:
    """Antennas that see no scattered field at all."""
    blank = ~np.nan_to_num(fields).any(axis=(1, 2, 3))
    found = {"The field is zero throughout.": np.asarray(blank)}
    pairs = rig.geometry.pairs()
    in_use = {"Transmitter": pairs.any(axis=1), "Receiver": pairs.any(axis=0)}
    for name, levels in _antenna_levels(fields).items():
        found |= dead_elements(name, (levels == 0) & in_use[name])
    return found


def spoil(rig: ObstacleRig, fields: Complex, rng: np.random.Generator) -> dict[str, xr.Dataset]:
    """The faults that `evaluate` injects."""
    hit = np.arange(fields.shape[3]) == rng.integers(fields.shape[3], size=(len(fields), 1, 1, 1))
    spoilt = {
        "dead receiver": fields * ~hit,
        "one receiver 90° late": fields * np.where(hit, 1j, 1),
        "conjugated field": np.conj(fields),
    }
    return {name: frame_layout(rig).wrap(values) for name, values in spoilt.items()}


def _direct_gain(geometry: Geometry, empty: Complex) -> Complex:
    """One gain a frequency, from the receivers that face each transmitter's main lobe."""
    angles = geometry.receivers.antennas().angles - geometry.transmitters.antennas().angles[:, None]
    facing = np.where(geometry.pairs(), -np.cos(angles), -np.inf)
    # Of two receivers that face it equally, the louder is the one on its beam's axis.
    loudness = np.where(facing >= facing.max() - 1e-9, np.abs(empty).sum(axis=0), 0)
    t = np.flatnonzero(loudness.any(axis=1))
    gains = (empty / direct_field(geometry))[:, t, loudness[t].argmax(axis=1)]
    return gains.mean(axis=1)[:, None, None] if t.size else np.zeros((len(empty), 1, 1), complex)


def _antenna_levels(values: Complex) -> dict[str, Array]:
    power = np.nansum(values.real**2 + values.imag**2, axis=1)
    return {"Transmitter": np.sqrt(power.sum(axis=2)), "Receiver": np.sqrt(power.sum(axis=1))}
