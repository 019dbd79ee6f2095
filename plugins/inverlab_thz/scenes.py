"""Random targets: pen strokes, ellipses, rectangles and points. None comes from a data set."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.random import Generator

from inverlab.arrays import Complex, Floats
from inverlab.numerics.compiling import kernel
from inverlab_thz.physics import as_scenes, images_of, on_cells
from inverlab_thz.rig import ThzRig

_FINENESS = 2
_TURN = 2 * np.pi
_STEPS = 8
_SPLINE = np.vander(np.arange(_STEPS) / _STEPS, 4) @ (
    np.array([[-1, 3, -3, 1], [2, -5, 4, -1], [-1, 0, 1, 0], [0, 2, 0, 0]]) / 2
)
"""Catmull-Rom weights of four knots, along the span between the middle two."""

Family = Callable[[Complex, Generator, bool], Floats]
"""Gives how far inside the target each point x + iy is. The scene spans -1 to 1."""


def draw(rig: ThzRig, streams: Sequence[Generator]) -> xr.Dataset:
    cells = rig.geometry.cells
    x, y = cells.lines(_FINENESS)
    half = cells.size * max(cells.rows, cells.columns) / 2
    points = ((x + 1j * y[:, None]) / half).astype(np.complex64)
    families, ends = list(_SHARES), np.cumsum(list(_SHARES.values()))
    images = np.empty((len(streams), *points.shape), np.float32)
    for image, rng in zip(images, streams, strict=True):
        image[:] = 0
        while image.max() < 0.15:
            family = families[ends.searchsorted(rng.random() * ends[-1])]
            depth = family(points, rng, rng.random() < rig.scenes.centred)
            edge = rng.uniform(0.3, 1.2) * cells.size / half
            image[:] = np.clip(depth / edge + 0.5, 0, 1) * min(rng.uniform(0.2, 2), 1)
        if rng.random() < 0.5:  # A target made of whole cells.
            blocks = image.reshape(cells.rows, _FINENESS, cells.columns, _FINENESS)
            blocks[:] = blocks.mean(axis=(1, 3), keepdims=True)
    return as_scenes(rig.geometry, images)


def kept(rig: ThzRig, scenes: xr.Dataset) -> xr.Dataset:
    """The mean magnitude on each cell."""
    images = images_of(rig.geometry, scenes)
    means = on_cells(rig.geometry, replace(images, values=np.abs(images.values)))
    return as_scenes(rig.geometry, means.astype(np.float32, copy=False))


def _point(rng: Generator, reach: float) -> complex:
    return complex(*rng.uniform(-reach, reach, 2))


def _line(rng: Generator) -> Complex:
    """A pen's path: straight runs with corners, a smooth curve, or one that curls."""
    choice = rng.random()
    if choice < 0.25:
        knots = np.array([_point(rng, 1) for _ in range(int(rng.choice([2, 2, 3, 3, 4])))])
        return np.interp(
            np.linspace(0, len(knots) - 1, 8 * len(knots) - 7), range(len(knots)), knots
        )
    if choice < 0.55:
        knots = np.array([_point(rng, 1) for _ in range(rng.integers(3, 7))])
        knots = np.concatenate([knots[:1], knots, knots[-1:]])
        return (np.lib.stride_tricks.sliding_window_view(knots, 4) @ _SPLINE.T).ravel()
    turns = []
    for _ in range(rng.integers(1, 4)):
        turns += [rng.choice([-1, 1]) * rng.choice([0.05, 0.5, 0.6, 1, 1.1]) * _TURN / 12] * 12
        turns.append(rng.choice([0, 0, np.pi]) + rng.normal(0, 0.4))
    speeds = np.repeat(rng.uniform(0.6, 1.4, len(turns) // 13), 13)
    path = np.cumsum(speeds * np.exp(1j * (np.cumsum(turns) + _TURN * rng.random())))
    return (path - path.mean()) / np.abs(path - path.mean()).max()


def _strokes(points: Complex, rng: Generator, centred: bool) -> Floats:
    lines = [_line(rng)]
    if rng.random() < 0.2:
        lines.append(_line(rng) * rng.uniform(0.4, 1))
    starts, stops = (
        np.concatenate([line[part] for line in lines]) for part in (np.s_[:-1], np.s_[1:])
    )
    ends, width = np.array([starts, stops]), float(np.exp(rng.normal(np.log(0.15), 0.27)))
    # Upright, as writing is: taller than wide, and with some slant.
    size = (rng.uniform(1.15, 1.3) if centred else rng.uniform(0.6, 1.9)) - width
    x, y = (part / max(np.ptp(part), 0.2) for part in (ends.real, ends.imag))
    x = x * (rng.uniform(0.4, 1) if rng.random() < 0.93 else 0.1) + rng.normal(0, 0.22) * y
    ends = (x + 1j * y) * size / max(np.ptp(x), np.ptp(y), 0.2)
    ends -= np.average(ends.mean(axis=0), weights=np.abs(ends[1] - ends[0]) + 1e-9)
    if centred:
        ends += _point(rng, 0.05)
    else:
        ends = ends * np.exp(1j * _TURN * rng.random()) + _point(rng, 1.05 - size / 2)
    widths = (
        width
        / 2
        * (1 + 0.15 * np.sin(rng.uniform(0, 0.5) * np.arange(len(starts)) + 9 * rng.random()))
    )
    return _depths(
        points.real[0].copy(), points.imag[:, 0].copy(), ends.astype(np.complex64), widths
    )


@kernel
def _depths(x: Floats, y: Floats, ends: Complex, radii: Floats) -> Floats:
    """Into the union of thick segments. Far outside them it is only some negative number."""
    depths = np.full((len(y), len(x)), -9.0, np.float32)
    for s in range(len(radii)):
        a, b, reach = ends[0, s], ends[1, s], radii[s] + 2 * (x[1] - x[0])
        way = (b - a) / (abs(b - a) ** 2 + 1e-12)
        for i in range(
            np.searchsorted(y, min(a.imag, b.imag) - reach),
            np.searchsorted(y, max(a.imag, b.imag) + reach),
        ):
            for j in range(
                np.searchsorted(x, min(a.real, b.real) - reach),
                np.searchsorted(x, max(a.real, b.real) + reach),
            ):
                offset = complex(x[j], y[i]) - a
                offset -= (b - a) * min(max((offset * way.conjugate()).real, 0), 1)
                depths[i, j] = max(
                    depths[i, j], radii[s] - np.sqrt(offset.real**2 + offset.imag**2)
                )
    return depths


def _solids(points: Complex, rng: Generator, centred: bool) -> Floats:
    depths = []
    for _ in range(count := rng.integers(1, 4)):
        a, b = rng.uniform(0.08, 0.85 / np.sqrt(count), 2).tolist()
        turn = complex(np.exp(1j * _TURN * rng.random())) if rng.random() < 0.7 else 1
        z = (points - _point(rng, 0.35 if centred else 0.7)) * turn
        if rng.random() < 0.5:
            depths.append(np.minimum(a - np.abs(z.real), b - np.abs(z.imag)))
        else:
            depths.append(min(a, b) * (1 - np.sqrt((z.real / a) ** 2 + (z.imag / b) ** 2)))
        if rng.random() < 0.2:
            depths[-1] = np.minimum(depths[-1], rng.uniform(0.12, 0.3) - depths[-1])
    return np.max(depths, axis=0)


def _points(points: Complex, rng: Generator, centred: bool) -> Floats:
    places = np.array([_point(rng, 0.6 if centred else 0.9) for _ in range(rng.integers(1, 16))])
    ends, radii = np.array([places, places], np.complex64), rng.uniform(0.03, 0.1, len(places))
    return _depths(points.real[0].copy(), points.imag[:, 0].copy(), ends, radii)


_SHARES: dict[Family, float] = {_strokes: 78, _solids: 14, _points: 8}
