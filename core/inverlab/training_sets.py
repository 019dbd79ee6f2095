"""Training sets: simulated frames beside their scenes, in shards made on every core."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import xarray as xr
from pydantic import BaseModel, ValidationError
from threadpoolctl import threadpool_limits

from inverlab import plugins
from inverlab.contracts import Split
from inverlab.errors import InputError
from inverlab.progress import Progress, bars
from inverlab.rig import MAX_SAMPLES, Rig
from inverlab.rigfile import RigLike, load_rig
from inverlab.sections import difference
from inverlab.simulation import draw_scenes, simulate
from inverlab.storage import netcdf
from inverlab.storage.files import FORMAT_VERSION, check_version, publishing, stamped

PLAN = "plan.json"
STORED: tuple[Split, ...] = ("test", "threshold", "validation", "train")

_SHARD_VALUES = 2**21
_SHARD_FRAMES = 1000
_SCENE_BYTES = 2**24


class Plan(BaseModel):
    """All that decides the content of a training set."""

    format_version: int = FORMAT_VERSION
    inputs: dict[str, Any]
    counts: dict[Split, int]
    shard_frames: int


class Shard(BaseModel):
    split: Split
    start: int
    stop: int

    @property
    def name(self) -> str:
        return f"{self.split}-{self.start:08d}.nc"


@dataclass(frozen=True)
class TrainingSet:
    """A planned set. Shards are made when first needed, so an interrupted job resumes."""

    rig: Rig
    folder: Path
    plan: Plan

    def shards(self, split: Split, limit: int | None = None) -> list[Shard]:
        count, size = self.plan.counts[split], self.plan.shard_frames
        starts = range(0, min(count, limit or count), size)
        return [Shard(split=split, start=at, stop=min(at + size, count)) for at in starts]

    def blocks(
        self, split: Split, progress: Progress, limit: int | None = None
    ) -> Iterator[tuple[int, xr.Dataset]]:
        """The shards of a split, each after the index of its first sample."""
        shards = self.shards(split, limit)
        self.make(shards, progress)
        for shard in shards:
            try:
                data = netcdf.open(self.folder / shard.name)
            except InputError as error:
                raise InputError(f"{error}. Delete it, and it will be made again.") from error
            yield shard.start, data.isel(frame=slice(limit and limit - shard.start))

    def complete(self, progress: Progress) -> None:
        self.make([shard for split in STORED for shard in self.shards(split)], progress)

    def make(self, shards: list[Shard], progress: Progress) -> None:
        missing = [shard for shard in shards if not (self.folder / shard.name).exists()]
        if not missing:
            return
        label, total = "Simulating scenes", sum(shard.stop - shard.start for shard in missing)
        self._check_room(total)
        progress(label, 0, total)
        if not (self.folder / PLAN).exists():
            with publishing(self.folder / PLAN) as temporary:
                temporary.write_text(self.plan.model_dump_json(indent=2), encoding="utf-8")
        # One scene here first, so that the workers find the kernels compiled.
        simulate(self.rig, draw_scenes(self.rig, "train", [0]))
        # Starting workers takes seconds, which a job of a shard or two would not win back.
        workers = min(joblib.cpu_count(), len(missing)) if total > 2 * self.plan.shard_frames else 1
        jobs = (joblib.delayed(_make_shard)(self.rig, self.folder, shard) for shard in missing)
        done = 0
        for count in joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)(jobs):
            progress(label, done := done + count, total)

    def _check_room(self, samples: int) -> None:
        layout = plugins.modality(self.rig.modality).spec.frames(self.rig)
        needed = samples * layout.measured.size * _single(np.dtype(layout.dtype)).itemsize
        if needed > (free := shutil.disk_usage(self.rig.workspace).free):
            raise InputError(
                f"{samples:,} samples need {needed / 1e9:.1f} GB, and the disk has "
                f"{free / 1e9:.1f} GB free. Lower training.samples."
            )


def inputs_of(rig: Rig) -> dict[str, Any]:
    return rig.pick("modality", "geometry", "scenes", "training")


def current(rig: Rig, samples: int | None = None) -> TrainingSet:
    """The newest set that was planned for the rig as it is now, or else a new one."""
    for path in sorted(rig.workspace.glob(f"training/*/{PLAN}"), reverse=True):
        plan = read_plan(path)
        if difference(plan.inputs, inputs_of(rig)) is None:
            if samples in (None, plan.counts["train"]):
                return TrainingSet(rig, path.parent, plan)
            break
    samples = samples or rig.training.samples
    counts: dict[Split, int] = {
        "train": samples,
        "validation": -(-samples // 9),
        "threshold": rig.training.trials,
        "test": rig.training.tests,
    }
    values = plugins.modality(rig.modality).spec.frames(rig).measured.size
    size = int(np.clip(_SHARD_VALUES // values, 1, _SHARD_FRAMES))
    plan = Plan(inputs=inputs_of(rig), counts=counts, shard_frames=size)
    return TrainingSet(rig, rig.workspace / "training" / stamped("set"), plan)


def read_plan(path: Path) -> Plan:
    try:
        plan = Plan.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is truncated or damaged. Delete its folder.") from error
    check_version(path, plan.format_version)
    return plan


def generate(rig: RigLike, samples: int | None = None, *, progress: Progress = bars) -> Path:
    """Make the training set, unless it is there already, and give its folder.

    Training then uses this set until the rig changes, whatever its number of `samples`.
    """
    rig = load_rig(rig)
    if samples is not None and not 10 <= samples <= MAX_SAMPLES:
        raise InputError(f"The number of samples must be 10 to {MAX_SAMPLES:,}, not {samples}.")
    training_set = current(rig, samples or rig.training.samples)
    training_set.complete(progress)
    return training_set.folder


def _single(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype({"f": np.float32, "c": np.complex64}.get(dtype.kind, dtype))


def _make_shard(rig: Rig, folder: Path, shard: Shard) -> int:
    spec, parts = plugins.modality(rig.modality).spec, []
    # One thread, as sums split over threads would make the last bits depend on the machine.
    with threadpool_limits(1):
        step = _SCENE_BYTES // draw_scenes(rig, shard.split, [shard.start]).nbytes + 1
        for start in range(shard.start, shard.stop, step):
            scenes = draw_scenes(rig, shard.split, range(start, min(start + step, shard.stop)))
            parts.append(simulate(rig, scenes).assign(spec.kept(rig, scenes).variables))
    data = xr.concat(parts, "frame")
    data = data.map(lambda values: values.astype(_single(values.dtype)), keep_attrs=True)
    # Another process that makes the same shard makes the same values.
    path = folder / shard.name
    netcdf.write(path, "training shard", shard, [data], replace=True, compress=spec.scene)
    return shard.stop - shard.start
