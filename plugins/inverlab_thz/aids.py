"""Design aids: what the aperture radiates, and what the set-up can tell apart."""

import numpy as np
import xarray as xr

from inverlab.arrays import Complex, Floats, Ints
from inverlab.contracts import Attempt
from inverlab.images import Images, as_images
from inverlab.layout import variable
from inverlab.simulation import draw_scenes, simulate, stream
from inverlab_thz import codes, operators, physics, scenes, score
from inverlab_thz.rig import ThzRig, frame_layout

_SNRS = np.arange(-5.0, 21, 5)
_SPARSITIES = np.linspace(0.45, 1, 6)
_SCENES, _POOL = 24, 600
_FIELD_POINTS = 96
_MOST_CODES = 256


def aids(rig: ThzRig, attempt: Attempt) -> dict[str, xr.DataArray]:
    return _field(rig) | _singular_values(rig) | _quality(rig, attempt)


def _likeness(rows: Complex, others: Complex) -> Floats:
    rows, others = (a / np.linalg.norm(a, axis=1, keepdims=True) for a in (rows, others))
    return np.abs(rows.conj() @ others.T)


def _field(rig: ThzRig) -> dict[str, xr.DataArray]:
    geometry = rig.geometry
    x, y = (np.linspace(line[0], line[-1], _FIELD_POINTS + 1) for line in geometry.cells.lines())
    k, distance = 2 * np.pi / geometry.wavelength, geometry.cells.distance
    rows = (np.column_stack([x, 0 * x + height, 0 * x + distance]) for height in y)
    field = np.hstack([codes.radiated(geometry, k, points)[:_MOST_CODES] for points in rows])

    def image(name: str, values: Floats) -> xr.DataArray:
        return as_images(name, Images(x, y, values.reshape(1, len(y), len(x))), "1")[name][0]

    numbers = np.arange(1, len(field) + 1)
    return {
        "Radiated field of code 1": image("magnitude", np.abs(field[0]) / np.abs(field[0]).max()),
        "Spatial correlation with the centre": image(
            "correlation", _likeness(field.T, field.T[None, field.shape[1] // 2])
        ),
        "Temporal correlation": xr.DataArray(
            variable("code other_code", _likeness(field, field), "1"),
            {"code": numbers, "other_code": numbers},
            name="correlation",
        ),
    }


def _singular_values(rig: ThzRig) -> dict[str, xr.DataArray]:
    operator, title = operators.for_inversion(rig.geometry)[0], "Singular values"
    if operator.size <= operators.DENSE_VALUES:
        rows = operator.dense()
    else:
        rows, title = next(operator.blocks()), f"{title}, of one receiver and frequency"
    values = np.linalg.svd(rows.reshape(len(rows), -1), compute_uv=False)
    curve = variable("number", values / values[0], "1")
    curve.attrs["scale"] = "log"
    return {title: xr.DataArray(curve, {"number": np.arange(1, len(values) + 1)}, name="size")}


def _quality(rig: ThzRig, attempt: Attempt) -> dict[str, xr.DataArray]:
    rng, pool = stream(rig, "evaluation", 1, "bench"), []
    for start in range(0, _POOL, 50):
        pool.append(
            score.hoyer(
                scenes.kept(rig, draw_scenes(rig, "evaluation", range(start, start + 50)))[
                    "reflectivity"
                ].values
            )
        )
    bins = np.digitize(np.concatenate(pool), _SPARSITIES) - 1

    def mean(indices: Ints, decibels: float) -> xr.DataArray:
        truth = draw_scenes(rig, "evaluation", indices[:_SCENES].tolist())
        frames = physics.with_noise(simulate(rig, truth)["echo"].values, 10 ** (decibels / 10), rng)
        return attempt(frame_layout(rig).wrap(frames), truth)["correlation"].mean(
            "frame", keep_attrs=True
        )

    filled = [i for i in range(len(_SPARSITIES) - 1) if (bins == i).any()]
    middles = (_SPARSITIES[1:] + _SPARSITIES[:-1])[filled] / 2
    by_snr = [mean(np.arange(_SCENES), decibels) for decibels in _SNRS]
    by_bin = [mean(np.flatnonzero(bins == i), rig.noise.snr) for i in filled]
    return {
        "Quality against SNR": xr.concat(by_snr, variable("snr", _SNRS, "dB")).T,
        "Quality against Hoyer sparsity": xr.concat(by_bin, variable("sparsity", middles, "1")).T,
    }
