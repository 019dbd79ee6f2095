"""The `run` flow. Tasks pass paths, never arrays or open instruments."""

from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

import inverlab
from inverlab import jobs
from inverlab.jobs import Job
from inverlab.progress import bars
from inverlab.results import reconstruct_recording

# A cached task would answer a second acquisition with the first one's data.
step = task(cache_policy=NO_CACHE, persist_result=False)


@step
def preflight(job: Job) -> None:
    jobs.preflight(job)


@step
def train(job: Job) -> Path | None:
    return inverlab.train(job.folder, job.method)


@step
def acquire(job: Job) -> Path:
    return jobs.measure(job, bars)


@step
def reconstruct(job: Job, recording: Path) -> Path:
    return reconstruct_recording(inverlab.load_rig(job.folder), recording, job.method, bars)


@step
def report(result: Path) -> Path:
    from inverlab.report.result import write_report

    return write_report(result)


@flow(name="inverlab-run", persist_result=False)
def run(
    folder: Path,
    sim: bool = False,
    recording: Path | None = None,
    frames: int | None = None,
    method: str | None = None,
    scenes: Path | None = None,
    note: str = "",
) -> dict[str, Path]:
    """Make what is missing, then acquire, reconstruct and report.

    Gives the paths of the result (`path`), the `report` and the `recording`.
    """
    job = Job(folder, sim, recording, frames, method, scenes, note)
    preflight(job)
    train(job)
    # Called directly: a submitted task gets no signals, and would leave RF on.
    recording = recording or acquire(job)
    result = reconstruct(job, recording)
    return {"path": result, "report": report(result), "recording": recording}
