"""The hooks of the obstacle modality."""

from collections.abc import Iterator

import xarray as xr

from inverlab import hookimpl
from inverlab.contracts import Fidelity, Modality, Step
from inverlab.devices import Instruments
from inverlab_scattering.obstacle import calibrate, physics, scenes, score
from inverlab_scattering.obstacle.acquire import check_bench, scan
from inverlab_scattering.obstacle.emulate import emulate
from inverlab_scattering.obstacle.rig import PRESETS, ObstacleRig, frame_layout, raw_layout


@hookimpl
def modality() -> Modality[ObstacleRig]:
    return Modality(
        summary="The outline of a metal or sound-soft obstacle, from the waves it scatters",
        rig=ObstacleRig,
        presets=PRESETS,
        raw=raw_layout,
        frames=frame_layout,
        scene=("boundary",),
        scenes=scenes.draw,
        deviation=physics.deviation,
        noise=physics.disturb,
        references=calibrate.references,
        calibrate=calibrate.calibrate,
        faults=calibrate.faults,
        derive=lambda rig, scenes: score.derive(scenes),
        score=lambda rig, output, scenes: score.score(output, scenes),
        right=score.right,
        emulate=emulate,
        check_bench=check_bench,
        spoil=calibrate.spoil,
    )


@hookimpl
def acquire(rig: ObstacleRig, instruments: Instruments) -> Iterator[xr.Dataset]:
    return scan(rig, instruments)


@hookimpl
def simulate(rig: ObstacleRig, fidelity: Fidelity) -> Step:
    layout = frame_layout(rig)

    def step(scenes: xr.Dataset) -> xr.Dataset:
        boundaries = physics.checked(rig.geometry, physics.boundaries_of(scenes))
        return layout.wrap(physics.scattered(rig.geometry, boundaries, fidelity))

    return step
