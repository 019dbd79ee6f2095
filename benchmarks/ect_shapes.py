"""The default network on shapes that it was not trained on, against a tuned Landweber.

Every frame comes from another solver (`ect_peer`) with 1% noise, and is brought in through
`ingest`. Landweber gets the best of 16 settings for each family, judged on these very frames.
"""

import shutil
from itertools import product

import numpy as np
import xarray as xr
from common import OUT, Targets, measured, workspace
from ect_peer import Peer
from numpy.random import Generator

import inverlab
from inverlab import plugins
from inverlab.contracts import Weights
from inverlab.images import correlation
from inverlab.progress import silent
from inverlab.report.pictures import grid, png
from inverlab.rig import Rig
from inverlab_ect.images import fractions_of, pixel_grid
from inverlab_ect.methods.landweber import LandweberOptions
from inverlab_ect.rig import frame_layout

DISC_FRAMES, SHAPE_FRAMES = 150, 30


def discs(rng: Generator, count: int):
    while True:
        radii = rng.uniform(0.15, 0.3, count)
        centres = (1 - radii) * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
        gaps = abs(centres[:, None] - centres) - radii[:, None] - radii + 9 * np.eye(count)
        if gaps.min() > 0:
            return lambda z: (abs(z[..., None] - centres) < radii).any(axis=-1)


def box(z, left, right, low, high):
    return (left < z.real) & (z.real < right) & (low < z.imag) & (z.imag < high)


def star(z):
    """Five straight-sided points."""
    folded = abs(z) * np.exp(1j * abs((np.angle(z) + np.pi / 5) % (2 * np.pi / 5) - np.pi / 5))
    return ((folded - 1) / (0.5 * np.exp(0.2j * np.pi) - 1)).imag > 0


# Each fits the unit disc. The last four were written after the training scenes and options were
# settled. So were the others, but notched blocks then joined the training scenes to mend the H.
SHAPES = {
    "cross": lambda z: box(z, -0.95, 0.95, -0.25, 0.25) | box(z, -0.25, 0.25, -0.95, 0.95),
    "star": star,
    "heart": lambda z: ((w := 1.3 * z + 0.15j) * w.conj() - 1).real ** 3 < w.real**2 * w.imag**3,
    "crescent": lambda z: (abs(z) < 1) & (abs(z - 0.55) > 0.75),
    "pie": lambda z: (abs(z) < 0.95) & (abs(np.angle(z)) > 0.7),
    "dumbbell": lambda z: (
        (abs(abs(z.real) + 1j * z.imag - 0.58) < 0.42) | box(z, -0.5, 0.5, -0.17, 0.17)
    ),
    "arrow": lambda z: (
        box(z, -0.9, 0.1, -0.22, 0.22) | ((z.real > 0) & (abs(z.imag) < 0.75 * (1 - z.real)))
    ),
    "U": lambda z: box(z, -0.7, 0.7, -0.7, 0.7) & ~box(z, -0.27, 0.27, -0.15, 1),
    "H": lambda z: box(z, -0.7, 0.7, -0.7, 0.7) & ((abs(z.real) > 0.3) | (abs(z.imag) < 0.22)),
    "snake": lambda z: (abs(z.imag - 0.3 * np.sin(4 * z.real)) < 0.3) & (abs(z) < 1),
    "hourglass": lambda z: (abs(z.real) < 0.2 + 0.6 * abs(z.imag)) & (abs(z.imag) < 0.72),
    "gear": lambda z: abs(z) < np.where(np.cos(6 * np.angle(z)) > 0, 0.97, 0.68),
    "keyhole": lambda z: (
        (abs(z - 0.4j) < 0.55) | box(z - 0.2 * z.real * z.imag, -0.3, 0.3, -0.9, 0)
    ),
    "hook": lambda z: (
        (abs(abs(z + 0.2j) - 0.5) < 0.24) & (z.imag < -0.1) | box(z, 0.26, 0.74, -0.2, 0.65)
    ),
}


def placed(rng: Generator, shape):
    """Turned, moved, and 1.3 to 1.8 bore radii across."""
    size = rng.uniform(0.65, 0.9)
    centre, turn = np.exp(2j * np.pi * rng.random(2)) * [(0.97 - size) * rng.random(), size]
    return lambda z: shape((z - centre) / turn)


def pearson(found: np.ndarray, true: np.ndarray) -> float:
    return float(correlation(found, true).mean())


def ingested(rig: Rig, frames: np.ndarray, reference: str | None = None):
    np.savetxt(file := OUT / "peer.csv", 1e12 * frames, "%.7g", ",")
    return inverlab.ingest(rig, file, unit="pF", reference=reference)[0]


def tuned_landweber(rig: Rig, frames: xr.Dataset, true: np.ndarray) -> np.ndarray:
    plugin, images = plugins.method("ect", "landweber"), []
    for kind, steps in product(["series", "parallel"], 25 * 2 ** np.arange(8)):
        options = LandweberOptions(normalisation=kind, steps=steps, relaxation=1.9)
        output = plugin.reconstruct(rig, options, Weights(), silent)(frames)
        images.append(fractions_of(rig.geometry, output))
    return max(images, key=lambda found: pearson(found, true))


def main() -> None:
    targets, rng, peer = Targets(), np.random.default_rng(0), Peer(1 / 32, 9)
    shutil.rmtree(OUT / "ect", ignore_errors=True)
    rig = workspace("ect", "ect")
    targets.at_most("seconds to generate and train", measured("train", rig.workspace).wall, 180)
    inverlab.train(rig, "newton", progress=silent)
    for name, filled in ("empty", False), ("full", True):
        ingested(rig, peer(np.full(peer.points.shape, filled))[None], name)
    pixels = pixel_grid(rig.geometry)
    families = {
        "two discs": [discs(rng, 2) for _ in range(DISC_FRAMES)],
        "three discs": [discs(rng, 3) for _ in range(DISC_FRAMES)],
    } | {name: [placed(rng, s) for _ in range(SHAPE_FRAMES)] for name, s in SHAPES.items()}
    figure, panels = grid(4 * len(families), len(families), 1.25, 1.3)
    alarms = []
    print(f"{'':12}{'landweber':>10}{'net':>8}{'newton':>8}")
    for column, (name, scenes) in enumerate(families.items()):
        frames = np.array([peer(scene(peer.points)) for scene in scenes])
        frames *= 1 + 0.01 * rng.standard_normal(frames.shape)
        true = np.array([scene(pixels.points) for scene in scenes], float)
        recording, images = ingested(rig, frames), {"true": true}
        few = slice(SHAPE_FRAMES)
        images["landweber"] = tuned_landweber(rig, frame_layout(rig).wrap(frames[few]), true[few])
        for method in "newton", "net":
            result = inverlab.reconstruct(rig, recording, method, progress=silent)
            images[method] = fractions_of(rig.geometry, result)
        alarms += list(result["verdict"].values == "suspect")
        scores = {key: pearson(found, true[: len(found)]) for key, found in images.items()}
        print(f"{name:12}{scores['landweber']:10.3f}{scores['net']:8.3f}{scores['newton']:8.3f}")
        least = {"two discs": 0.975, "three discs": 0.97}.get(name, 0.92)
        targets.at_least(f"net on {name}", scores["net"], max(least, scores["landweber"]))
        for row, key in enumerate(["true", "landweber", "net", "newton"]):
            axes = panels[row * len(families) + column]
            axes.imshow(pixels.spread(images[key][:1])[0], vmin=0, vmax=1, origin="lower")
            axes.set(xticks=[], yticks=[], frame_on=False, ylabel="" if column else key)
            axes.set_title("" if row else name, fontsize=10)
    (OUT / "ect-shapes.png").write_bytes(png(figure))
    targets.at_most("false alarms on all these frames", float(np.mean(alarms)), 0.02)
    targets.finish()


if __name__ == "__main__":
    main()
