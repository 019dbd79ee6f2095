"""Commands that use the instruments, or stand in for them."""

import json
import time
from pathlib import Path

import click

import inverlab
from inverlab_cli import console


@click.command()
@console.folder
@click.argument("reference")
@console.sim
@console.scenes
@console.note
def calibrate(folder: Path, reference: str, sim: bool, scenes: Path | None, note: str) -> None:
    """Record a calibration reference that stands on the bench."""
    path = inverlab.calibrate(folder, reference, sim=sim, scenes=scenes, note=note)
    console.show({"path": path}, str(path))


@click.command()
@console.folder
@click.option("--frames", type=int, help="By default 1, or one for each of --scenes.")
@console.sim
@console.scenes
@console.note
def acquire(folder: Path, frames: int | None, sim: bool, scenes: Path | None, note: str) -> None:
    """Record raw frames."""
    path = inverlab.acquire(folder, frames, sim=sim, scenes=scenes, note=note)
    console.show({"path": path}, str(path))


@click.command()
@console.folder
@console.sim
@click.option("--frames", type=int, help="By default, until Ctrl-C.")
@console.method
@console.scenes
@console.note
@click.option("--port", type=click.IntRange(0, 65_535), default=0, help="By default, a free one.")
def live(
    folder: Path,
    sim: bool,
    frames: int | None,
    method: str | None,
    scenes: Path | None,
    note: str,
    port: int,
) -> None:
    """Record, and show the newest frame on a page served on loopback."""
    from inverlab import jobs
    from inverlab_cli.live.viewer import viewing

    job = jobs.Job(folder.absolute(), sim, None, frames, method, scenes, note)
    jobs.preflight(job)
    rig = inverlab.load_rig(folder)
    inverlab.train(rig, method)
    if sim:  # In a hurried session, as the one that is shown keeps the real pace.
        with inverlab.session(rig, sim=True, scenes=scenes) as bench:
            jobs.take_references(bench)
    with (
        viewing(rig.workspace, method or rig.method, port) as viewer,
        inverlab.session(rig, sim=sim, scenes=scenes, hurry=False) as bench,
    ):

        def started(journal: Path) -> None:
            viewer.follow(journal)
            path = journal.with_suffix(".nc")
            text = f"Page:      {viewer.url}\nRecording: {path}\nCtrl-C ends it."
            console.show({"url": viewer.url, "path": path}, text)

        bench.calibration().require()
        bench.record(frames, note, started)


@click.command()
@console.folder
@console.scenes
@click.option("--reference", help="Put this calibration reference on the bench, not the scenes.")
@click.option(
    "--port",
    type=click.IntRange(0, 65_500),
    default=0,
    help="The first of consecutive ports. By default, any free ones.",
)
def emulate(folder: Path, scenes: Path | None, reference: str | None, port: int) -> None:
    """Serve the rig's emulators on loopback until interrupted."""
    from inverlab.bench.emulated import ScenePlaylist, instruments_of, serving
    from inverlab.calibration import check_name

    rig = inverlab.load_rig(folder)
    roles = instruments_of(rig)
    if reference is not None:
        check_name(rig, reference)
    playlist = ScenePlaylist(rig, scenes)
    playlist.place(reference)
    with serving(rig, playlist, roles, port) as addresses:
        click.echo(json.dumps({"addresses": addresses}))
        while True:
            time.sleep(0.2)


@click.command()
@console.folder
def recover(folder: Path) -> None:
    """Seal the journals of runs that died."""
    paths = inverlab.recover(folder)
    console.show(
        {"path": paths[-1] if paths else None, "paths": paths},
        "\n".join(map(str, paths)) or "Nothing to recover.",
    )
