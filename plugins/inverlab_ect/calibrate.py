"""Two-point calibration onto the model's empty and full frames, and the hard checks."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from inverlab.arrays import Array, Bools, Floats
from inverlab.contracts import Step
from inverlab.errors import InputError
from inverlab_ect import physics
from inverlab_ect.rig import EctRig, Geometry, frame_layout

SWAPPED = "The empty and full references are swapped. Take both again, and then these frames."
UNEQUAL = "The full reference reads far too much beside the empty one. Have they one unit?"
TOO_LARGE = "The capacitances are far too large. Was their unit picofarads, read as farads?"
TOO_SMALL = "The capacitances are next to nothing. Check their unit, and the sensor's cables."
CLIPPED = "A reading is clipped at the end of the board's range."
_AGAIN = "Check its cables, then record both references again."

_WEAK, _STRONG = 0.1, 3.0
"""A pair was dead in a reference if its gain, over that of pairs as far apart, is beyond these."""
_LEAST_SPAN = 0.03
_MOST_GAIN = 5


def references(rig: EctRig) -> dict[str, str]:
    return {"empty": "Empty the pipe", "full": "Fill the pipe with the material"}


def calibrate(rig: EctRig, means: Mapping[str, Array]) -> Step:
    """C = C_empty + (C_full - C_empty) (raw - empty) / (full - empty). Nothing is clipped."""
    layout, (low, high) = frame_layout(rig), physics.references(rig.geometry)
    empty = means["empty"]
    gain = (means["full"] - empty) / (high - low)
    usual = np.median(gain)
    # Two recordings of the same pipe differ by noise, in either direction.
    if np.mean(gain * usual > 0) < 0.8 * (1 - 2 / rig.geometry.electrodes) or not usual:
        raise InputError(
            "Calibration fails: the empty and full references read the same. "
            "Record each again, with the pipe emptied and then filled."
        )
    # With some walls, filling the pipe leaves adjacent pairs much as they were.
    gain[np.abs(high - low) < _LEAST_SPAN * low] = usual
    apart = np.ptp(rig.geometry.pairs(), axis=1)
    apart = np.minimum(apart, rig.geometry.electrodes - apart)
    alike = np.array([np.median(gain[apart == each]) for each in apart])
    dead = (gain * alike <= _WEAK * alike**2) | (gain * alike > _STRONG * alike**2)
    lasting = SWAPPED if usual < 0 else _dead_in_references(rig.geometry, dead)
    # A board that nulls its baseline also reads little when empty, but has a gain near 1.
    if usual > _MOST_GAIN and 0 < empty @ low / (low @ low) < usual / 4:
        lasting = UNEQUAL
    gain[dead] = usual

    def step(block: xr.Dataset) -> xr.Dataset:
        values = low + (block["capacitance"].values - empty) / gain
        fault = np.full(len(values), lasting, object)
        if "clipped_values" in block and not lasting:
            fault[block["clipped_values"].values > 0] = CLIPPED
        return layout.wrap(values).assign(fault=("frame", fault))

    return step


def faults(rig: EctRig, frames: Floats) -> dict[str, Bools]:
    """Frames of the wrong size altogether, and electrodes whose pairs read what no flow could."""
    low, high = np.sort(physics.references(rig.geometry), axis=0)
    size = np.abs(frames).sum(axis=1)
    found = {TOO_LARGE: size > 100 * high.sum(), TOO_SMALL: size < 1e-2 * low.sum()}
    members = _members(rig.geometry)
    # An electrode's two neighbours dominate its readings, and no flow takes much of that away.
    levels = frames @ members / (low @ members)
    dead = np.where(levels.min(axis=1) < 0.4, levels.argmin(axis=1) + 1, 0)
    for electrode in np.unique(dead[dead > 0]):
        found[f"Electrode {electrode} is dead: its pairs read next to nothing."] = dead == electrode
    return found


def _members(geometry: Geometry) -> Floats:
    """(pair, electrode): 1 if the pair has that electrode."""
    return np.eye(geometry.electrodes)[geometry.pairs()].sum(axis=1)


def _dead_in_references(geometry: Geometry, dead: Bools) -> str:
    counts = dead @ _members(geometry)
    if counts.max() > 1:
        return f"Electrode {counts.argmax() + 1} is dead in a reference. {_AGAIN}"
    if dead.any():
        first, second = geometry.pairs()[dead.argmax()] + 1
        return f"Pair {first}-{second} is dead in a reference. {_AGAIN}"
    return ""
