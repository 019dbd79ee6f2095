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
