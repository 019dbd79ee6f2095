"""The Institut Fresnel's measured targets, and simulated ones written in the same file format.

Every target goes through `ingest` and the default method, with the rig as it was written. The
simulated ones are convex, 10 to 40 mm across and up to 60 mm off the axis, with 25% noise. They
come from the method of fundamental solutions, which shares nothing with the solver that inverts.
"""

import shutil
from pathlib import Path

import numpy as np
import xarray as xr
from common import OUT, Targets, data_folder
from scipy.special import hankel1

import inverlab
from inverlab.arrays import Complex
from inverlab.progress import silent
from inverlab.report.parts import parts_of
from inverlab.report.pictures import draw_outlines, grid, png

BANDS = [(2, 4, 6, 8), (6, 10, 14), (4,), (12, 16)]
TARGETS_A_BAND = 12
PAIRS = np.array([(t, (2 * t + step) % 72) for t in range(36) for step in range(12, 61)])


def reconstructed(folder: Path, file: Path) -> xr.Dataset:
    (recording,) = inverlab.ingest(folder, file, modality="obstacle")
    inverlab.train(folder, progress=silent)
    return inverlab.reconstruct(folder, recording, progress=silent).isel(frame=0)


def convex(rng: np.random.Generator) -> tuple[Complex, Complex]:
    """An ellipse, rounded box or rounded triangle, and a curve just inside it for the sources."""
    t, order = 2 * np.pi * np.arange(360) / 360, rng.choice([1, 2, 3])
    bulge = rng.uniform(0, 0.5 if order == 1 else 1 / order**2)
    z, inner = (w + bulge * w**-order for w in np.exp(1j * t) * np.array([[1], [0.88]]))
    scale = (
        rng.uniform(0.01, 0.04) / np.abs(z - z[:, None]).max() * np.exp(2j * np.pi * rng.random())
    )
    centre = 0.06 * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
    return centre + scale * z, centre + scale * inner[::3]


def write(file: Path, band: tuple[int, ...], rng: np.random.Generator) -> Complex:
    boundary, inner = convex(rng)
    sources = 0.72 * np.exp(1j * np.radians(10 * np.arange(36)))
    sinks = 0.76 * np.exp(1j * np.radians(5 * np.arange(72) + 2.5))
    blocks = []
    for gigahertz in band:
        k = 2 * np.pi * gigahertz / 0.299792458
        on_boundary, incident, seen, direct = (
            0.25j * hankel1(0, k * np.abs(a[:, None] - b))
            for a, b in [(boundary, inner), (boundary, sources), (sinks, inner), (sinks, sources)]
        )
        field = (seen @ np.linalg.lstsq(on_boundary, -incident)[0]).T[*PAIRS.T]
        field += (
            0.25
            * np.sqrt(np.mean(abs(field) ** 2) / 2)
            * (rng.normal(size=(len(field), 2)) @ [1, 1j])
        )
        both = np.conj(np.column_stack([field, 0 * field]) + direct.T[*PAIRS.T][:, None]) * (
            30 + 40j
        )
        blocks.append(
            np.column_stack([PAIRS + 1, np.full(len(PAIRS), gigahertz), both.view(float)])
        )
    np.savetxt(file, np.concatenate(blocks), "%.6g", header="A simulated target", comments="")
    return boundary


def main() -> None:
    targets, results = Targets(), {}
    shutil.rmtree(OUT / "fresnel", ignore_errors=True)
    figure, panels = grid(3, 3, 3.4, 3.2)
    for axes, name in zip(panels, ["rectTM_cent", "uTM_shaped", "twodielTM_8f"], strict=True):
        file = data_folder() / "fresnel" / f"{name}.txt"
        results[name] = result = reconstructed(OUT / "fresnel" / name, file)
        extents, centre = (np.round(1e3 * result[key].values, 1) for key in ("extents", "centre"))
        verdict, misfit = result["verdict"].item(), result["misfit"].item()
        print(f"{name}: extents {extents} mm, centre {centre} mm, misfit {misfit:.2f}, {verdict}")
        draw_outlines(axes, result, parts_of(result, ["net", "newton"]))
        axes.set_title(f"{name}: {verdict}", fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    (OUT / "obstacle-fresnel.png").write_bytes(png(figure))
    box = results["rectTM_cent"]
    error = np.abs(1e3 * box["extents"].values - [12.7, 25.4]).max()
    targets.at_most("rectangle's extents, error in mm", error, 1.5)
    error = np.linalg.norm(1e3 * box["centre"].values - [-4.8, -7.2])
    targets.at_most("rectangle's centre, error in mm", float(error), 2.5)
    verdicts = [results[name]["verdict"].item() for name in ("rectTM_cent", "twodielTM_8f")]
    targets.at_least("verdicts right", verdicts == ["consistent", "suspect"], 1)

    rng = np.random.default_rng(0)
    for band in BANDS:
        folder, rows = OUT / "fresnel" / "-".join(map(str, band)), []
        for _ in range(TARGETS_A_BAND):
            boundary = write(file := OUT / "fresnel" / "simulated.txt", band, rng)
            result, points = reconstructed(folder, file), boundary[:, None].view(float)
            extents = np.abs(result["extents"].values - np.ptp(points, axis=0)).max()
            centre = np.linalg.norm(result["centre"].values - points.mean(axis=0))
            rows.append([1e3 * extents, 1e3 * centre, result["verdict"].item() != "consistent"])
        worst = np.max(rows, axis=0)
        targets.at_most(f"{band} GHz, worst extent error in mm", worst[0], 1.5)
        targets.at_most(f"{band} GHz, worst centre error in mm", worst[1], 2.5)
        targets.at_most(f"{band} GHz, false alarms", np.sum(rows, axis=0)[2], 0)
    targets.finish()


if __name__ == "__main__":
    main()
