"""Reconstructs frames or a recording, and keeps the trail back to what the result came from."""

from collections import Counter
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import BaseModel, Field

from inverlab import plugins
from inverlab.arrays import Array
from inverlab.calibration import InForce, in_force
from inverlab.chains import Chain
from inverlab.errors import InputError
from inverlab.models import Card
from inverlab.preparation import prepare
from inverlab.progress import Progress, bars
from inverlab.recordings import Recording, ReferenceUsed, Source
from inverlab.rig import Rig
from inverlab.rigfile import RigLike, build_rig, load_rig
from inverlab.sections import difference
from inverlab.storage import netcdf
from inverlab.storage.files import Stamped, stamped
from inverlab.truth import as_truth, truth_in

LOST = "Frames were lost just before this one."
STUCK = "The raw frame repeats the one before it exactly, so the instrument may be stuck."
EXPIRED = "The calibration had expired when this frame was measured."


class ModelUsed(BaseModel):
    file: str
    card: Card


class Result(Stamped):
    """The metadata of a result."""

    rig: dict[str, Any]
    methods: list[str]
    """The stages, in the order in which they ran."""
    models: dict[str, ModelUsed]
    source: Source | None = None
    recording_file: str | None = None
    recording: Recording | None = None
    calibration: dict[str, ReferenceUsed] = Field(default_factory=dict)
    verdicts: dict[str, int] = Field(default_factory=dict)


def reconstruct(
    rig: RigLike,
    frames: xr.Dataset | str | PathLike[str],
    method: str | None = None,
    *,
    progress: Progress = bars,
) -> xr.Dataset:
    """The result for calibrated frames, or for a recording given by its path.

    That of a recording is also saved in the workspace, at the result's `path` attribute.
    """
    rig = load_rig(rig)
    if isinstance(frames, str | PathLike):
        path = reconstruct_recording(rig, Path(frames), method, progress)
        return netcdf.open(path).assign_attrs(path=str(path))
    layout = plugins.modality(rig.modality).spec.frames(rig)
    values = layout.unwrap(frames)
    chain = prepare(rig, method, progress, learn=False)
    blocks = []
    for start in range(0, len(values), layout.block):
        progress("Reconstructing", start, len(values))
        blocks.append(chain(values[start : start + layout.block]))
    progress("Reconstructing", len(values), len(values))
    result = xr.concat(blocks, "frame")
    labels = {name: label for name, label in frames.coords.items() if label.dims == ("frame",)}
    metadata = _describe(chain)
    metadata.verdicts = Counter(result["verdict"].values)
    return result.assign_coords(labels).assign_attrs(metadata=metadata.model_dump_json())


def calibration_for(rig: Rig, stored: netcdf.Stored) -> tuple[Rig, InForce]:
    """The rig that made a recording, and its calibration. Refuses if `rig` cannot use it."""
    recording = Recording.model_validate(stored.metadata)
    if changed := difference(recording.rig, rig.pick("modality", "geometry")):
        raise InputError(f"{stored.path} is for another rig: it has {changed}.")
    # How it was calibrated is a fact about the recording, whatever the rig file says today.
    calibration = recording.rig["calibration"] | {"max_age": rig.calibration.max_age}
    changes = {"calibration": calibration, "method": rig.method, "methods": {}}
    made_by = build_rig(recording.rig | changes, rig.workspace)
    return made_by, in_force(made_by, recording, stored.static()).require()


def reconstruct_recording(rig: Rig, path: Path, method: str | None, progress: Progress) -> Path:
    """Stream a recording through a method into a result file, and give that file's path."""
    with netcdf.reading(path, "recording") as stored:
        made_by, calibration = calibration_for(rig, stored)
        chain = prepare(rig, method, progress, learn=False)
        metadata = _describe(chain)
        metadata.recording = recording = Recording.model_validate(stored.metadata)
        metadata.source, metadata.recording_file = recording.source, path.name
        metadata.calibration = calibration.trail()
        metadata.verdicts = verdicts = Counter[str]()

        def blocks() -> Iterator[xr.Dataset]:
            progress("Reconstructing", 0, stored.frames)
            for block in _results(chain, stored, made_by, calibration, recording.source):
                verdicts.update(block["verdict"].values)
                progress("Reconstructing", verdicts.total(), stored.frames)
                yield block

        target = rig.workspace / "results" / f"{stamped(metadata.methods[-1])}.nc"
        return netcdf.write(target, "result", metadata, blocks())


def _describe(chain: Chain) -> Result:
    return Result(
        rig=chain.rig.plain(),
        methods=[stage.method.name for stage in chain.stages],
        models={
            stage.method.name: ModelUsed(file=stage.model.path.name, card=stage.model.card)
            for stage in chain.stages
            if stage.model
        },
    )


def _results(
    chain: Chain, stored: netcdf.Stored, made_by: Rig, calibration: InForce, source: Source
) -> Iterator[xr.Dataset]:
    spec = plugins.modality(made_by.modality).spec
    raw, calibrate = spec.raw(made_by), spec.calibrate(made_by, calibration.means())
    truth, expires = truth_in(stored.static()), calibration.expires(made_by)
    start, previous = 0, np.full((1, *raw.shape), np.nan, raw.dtype)
    for block in stored.blocks(raw.block, [raw.name, "lost"]):
        values, frames = block[raw.name].values, calibrate(block)
        faults: Array = np.full(len(values), "", object)
        if source != "file":
            rows = raw.flat(np.concatenate([previous, values]))
            faults[(rows[1:] == rows[:-1]).all(axis=1)] = STUCK
            if expires:
                faults[block["time"].values > np.datetime64(expires.replace(tzinfo=None))] = EXPIRED
        faults[block["lost"].values > 0] = LOST
        if "fault" in frames:
            faults = np.where(frames["fault"].values != "", frames["fault"].values, faults)
        result = chain(frames[chain.layout.name].values, faults)
        numbers = start + np.cumsum(1 + block["lost"].values) - 1
        if truth is not None:
            scenes = truth.isel(scene=numbers % truth.sizes["scene"]).rename(scene="frame")
            known = as_truth(scenes.assign(spec.derive(scenes).variables))
            result = result.assign(spec.score(result, scenes).variables).assign(known.variables)
        yield result.assign_coords(time=block.variables["time"])
        start, previous = numbers[-1] + 1, values[-1:]
