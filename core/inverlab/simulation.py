"""Simulated scenes and frames, and the seeds that make them repeatable."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np
import xarray as xr

from inverlab import plugins
from inverlab.contracts import Fidelity, Split
from inverlab.errors import InputError, unknown
from inverlab.rig import Rig
from inverlab.rigfile import RigLike, load_rig

Purpose = Literal["scene", "noise", "bench"]


def stream(rig: Rig, split: Split, index: int, purpose: Purpose) -> np.random.Generator:
    """The random numbers of one sample. They depend on no other sample, and on no worker."""
    key = get_args(Split).index(split), index, get_args(Purpose).index(purpose)
    return np.random.default_rng(np.random.SeedSequence(rig.training.seed, spawn_key=key))


def draw_scenes(rig: Rig, split: Split, indices: Iterable[int]) -> xr.Dataset:
    streams = [stream(rig, split, index, "scene") for index in indices]
    return plugins.modality(rig.modality).spec.scenes(rig, streams)


def add_noise(rig: Rig, frames: xr.Dataset, split: Split, start: int) -> xr.Dataset:
    """Frames from sample `start` on, as a bench within the rig's tolerances would give them."""
    spec = plugins.modality(rig.modality).spec
    layout = spec.frames(rig)
    noisy = [
        spec.noise(rig, frame, stream(rig, split, index, "noise"))
        for index, frame in enumerate(frames[layout.name].values.astype(layout.dtype), start)
    ]
    return layout.wrap(np.stack(noisy))


def simulate(rig: RigLike, scenes: xr.Dataset, fidelity: Fidelity = "truth") -> xr.Dataset:
    """The noise-free calibrated frames that the rig would measure of `scenes`."""
    if fidelity not in get_args(Fidelity):
        raise InputError(unknown("fidelity", fidelity, get_args(Fidelity)))
    rig = load_rig(rig)
    return plugins.modality(rig.modality).simulate(rig, fidelity)(scenes)
