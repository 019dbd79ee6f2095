"""The faults that `evaluate` injects, to measure how often the verdict finds each."""

import numpy as np
import xarray as xr
from numpy.random import Generator

from inverlab.arrays import Floats
from inverlab_ect import physics
from inverlab_ect.calibrate import calibrate
from inverlab_ect.rig import EctRig, frame_layout


def spoil(rig: EctRig, frames: Floats, rng: Generator) -> dict[str, xr.Dataset]:
    layout, pairs, count = frame_layout(rig), rig.geometry.pairs(), rig.geometry.electrodes
    empty, full = physics.references(rig.geometry)
    chosen = rng.integers(count, size=len(frames))
    hit = (pairs == chosen[:, None, None]).any(axis=2)
    matrices = np.zeros((len(frames), count, count))
    matrices[:, *pairs.T] = matrices[:, *pairs.T[::-1]] = frames
    order, rows = np.tile(np.arange(count), (len(frames), 1)), np.arange(len(frames))
    order[rows, chosen], order[rows, chosen - 1] = (chosen - 1) % count, chosen
    noise = physics.deviation(rig, frames) * rng.standard_normal(frames.shape)
    spoilt = {
        "dead electrode": frames * ~hit,
        "picofarads read as farads": frames * 1e12,
        "one electrode 10% high": frames * (1 + 0.1 * hit),
        "two cables swapped": matrices[rows[:, None], *order[:, pairs.T].transpose(1, 0, 2)],
        "three times the noise": frames + np.sqrt(8) * noise,
    }
    swapped = calibrate(rig, {"empty": full, "full": empty})(layout.wrap(frames))
    return {"swapped references": swapped} | {k: layout.wrap(v) for k, v in spoilt.items()}
