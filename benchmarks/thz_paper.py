"""The published coded-aperture experiments on MNIST digits, and the same on the emulated bench.

Digits 0 to 49 are scored, each under several draws of noise. The baselines are told the target's
phase, and are tuned on digits 50 to 99. The network gets neither, and has seen no digit.
"""

import json
import shutil
import subprocess
from itertools import product

import numpy as np
import xarray as xr
from common import COMMAND, OUT, Targets, data_folder, workspace

import inverlab
from inverlab import plugins
from inverlab.contracts import Weights
from inverlab.progress import silent
from inverlab.report.pictures import grid, png
from inverlab.rig import Rig
from inverlab_thz import physics
from inverlab_thz.score import score

CASES = {(64, 5): 0.96, (64, -5): 0.85, (12, 5): 0.82}
FEWER_CODES = (8, 5)
PUBLISHED = 0.7647
DRAWS = 4
TRIALS = {
    "ridge": [{"weight": weight} for weight in (0.5, 1, 2, 4, 8, 16)],
    "omp": [{"atoms": atoms} for atoms in (10, 20, 40, 80, 120)],
    "sbl": [{"updates": updates} for updates in (1, 2, 3)],
    "tv": [{"weight": w, "steps": 150} for w in (0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.4)],
}
U = np.linspace(-1, 1, 32)
SURFACES = {"flat": 0 * U, "tilted": 1e-3 * U / 2, "curved": 1e-3 * (U**2 + U[:, None] ** 2) / 2}


def rig_for(codes: int, snr: int = 5, **changes: object) -> Rig:
    settings = {"geometry.codes.count": codes, "noise.snr": snr} | changes
    return workspace(f"thz-{codes}-{snr}", "thz", settings=settings)


def measured(rig: Rig, scenes: xr.Dataset, rng: np.random.Generator) -> xr.Dataset:
    frames = inverlab.simulate(rig, scenes)
    frames["echo"].values = physics.with_noise(frames["echo"].values, physics.snr(rig), rng)
    return frames


def pearson(rig: Rig, output: xr.Dataset, scenes: xr.Dataset) -> float:
    return float(score(rig, output, scenes)["correlation"].mean())


def baseline(rig: Rig, method: str, options: dict, frames: xr.Dataset) -> xr.Dataset:
    plugin = plugins.method("thz", method)
    chosen = plugin.spec.options(align=False, **options)
    return plugin.reconstruct(rig, chosen, Weights(), silent)(frames)


def on_the_bench(rig: Rig, digits: np.ndarray, surface: str) -> float:
    """Through `run --sim`, with the default tolerances as the bench's errors."""
    shutil.rmtree(rig.workspace / "recordings", ignore_errors=True)
    phases = np.exp(4j * np.pi * SURFACES[surface] / rig.geometry.wavelength)
    scenes = physics.as_scenes(rig.geometry, digits * phases)
    scenes.to_netcdf(file := rig.workspace / "digits.h5", engine="h5netcdf", invalid_netcdf=True)
    words = [*COMMAND, "run", rig.workspace, "--sim", "--scenes", file, "--json"]
    printed = subprocess.run(words, check=True, capture_output=True).stdout
    return float(inverlab.open(json.loads(printed)["path"])["correlation"].mean())


def main() -> None:
    images = np.load(data_folder() / "mnist100.npz")["images"] / 255
    digits = np.pad(images, [(0, 0), (2, 2), (2, 2)])[:, ::-1]
    targets, rng, rows = Targets(), np.random.default_rng(0), {"true": digits}
    for (codes, snr), least in CASES.items():
        rig, case = rig_for(codes, snr), f"{codes} codes, {snr} dB"
        inverlab.train(rig, progress=silent)
        scenes = physics.as_scenes(rig.geometry, np.tile(digits[:50], (DRAWS, 1, 1)))
        spare = physics.as_scenes(rig.geometry, digits[50:])
        frames, tuning, outputs = measured(rig, scenes, rng), measured(rig, spare, rng), {}
        for method, trials in TRIALS.items():
            best = max(trials, key=lambda o: pearson(rig, baseline(rig, method, o, tuning), spare))
            outputs[method] = baseline(rig, method, best, frames)
            print(f"  {method}: {best}")
        turns = xr.DataArray(np.exp(2j * np.pi * rng.random(50 * DRAWS)), dims="frame")
        outputs["cnn"] = inverlab.reconstruct(rig, frames * turns, progress=silent)
        found = {method: pearson(rig, output, scenes) for method, output in outputs.items()}
        print(case, *(f"{method} {value:.3f}" for method, value in found.items()), sep="  ")
        targets.at_least(f"cnn, {case}", found["cnn"], max(least, found["tv"]))
        other = workspace(
            "thz-other", "thz", None, rig.pick("geometry", "noise") | {"geometry.codes.seed": 1}
        )
        control = inverlab.reconstruct(rig, measured(other, scenes, rng), progress=silent)
        targets.at_most(f"cnn on other codes, {case}", pearson(rig, control, scenes), 0.3)
        for method in outputs if len(rows) == 1 else ("tv", "cnn"):
            rows[f"{method}\n{case}"] = outputs[method]["reflectivity"].values
    figure, panels = grid(10 * len(rows), 10, 1.0, 1.0)
    for axes, (label, column) in zip(panels, product(rows, range(10)), strict=True):
        axes.imshow(rows[label][column], "magma", vmin=0, origin="lower")
        axes.set(xticks=[], yticks=[])
        axes.set_ylabel("" if column else label, fontsize=7)
    (OUT / "thz-paper.png").write_bytes(png(figure))
    print(f"Figure: {OUT / 'thz-paper.png'}")

    for codes in 64, 12, *FEWER_CODES:
        rig = rig_for(codes, **({"methods.cnn.epochs": 1} if codes in FEWER_CODES else {}))
        found = {surface: on_the_bench(rig, digits[:50], surface) for surface in SURFACES}
        passes = "passes" if min(found.values()) > PUBLISHED else "is below"
        print(
            f"Bench, {codes} codes:",
            *(f"{k} {v:.3f}" for k, v in found.items()),
            f"{passes} {PUBLISHED}",
        )
        if codes == 64:
            targets.at_least("cnn on the emulated bench", found["flat"], 0.9)
    targets.finish()


if __name__ == "__main__":
    main()
