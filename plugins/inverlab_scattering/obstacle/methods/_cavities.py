"""Other starts for a fit that shows a deep dent.

The floor of a cavity fits nearly as well at every half wavelength of depth, so a local search
stops at the first of them. Only trying each depth finds the right one.
"""

from itertools import pairwise

import numpy as np
import shapely

from inverlab.arrays import Complex
from inverlab_scattering.obstacle import curves

_MIN_DENT = 0.35
"""Depth over the width of the mouth."""
_WALL = 0.1
"""Thickness over the width of the mouth."""
_MAX_STARTS = 16
_ORDER = 35


def hollowed(curve: Complex, wavelength: float) -> list[Complex]:
    """The curve with its deepest dent dug out to each of several depths; none if it has no dent."""
    outline = shapely.make_valid(shapely.polygons(np.column_stack([curve.real, curve.imag])))
    hull = shapely.orient_polygons(shapely.convex_hull(outline))
    corners = shapely.get_coordinates(hull) @ np.array([1, 1j])
    indices = np.abs(corners[:, None] - curve).argmin(axis=1)
    dent, start, mouth = 0.0, 0j, 1 + 0j
    for first, last in pairwise(indices):
        chord = curve[last] - curve[first]
        between = np.roll(curve, -first)[: (last - first) % len(curve) + 1]
        if (depth := ((between - curve[first]) / np.sign(chord)).imag.max()) > dent:
            dent, start, mouth = depth, curve[first], chord
    if dent < max(_MIN_DENT * abs(mouth), wavelength / 2):
        return []
    # From here on the mouth runs from 0 to 1, and the obstacle lies above it.
    local = (corners - start) / mouth
    body = shapely.polygons(np.column_stack([local.real, local.imag]))
    deepest, shallowest = local.imag.max() - _WALL, dent / abs(mouth)
    step = max(wavelength / 4 / abs(mouth), (deepest - shallowest) / _MAX_STARTS)
    starts = []
    for depth in np.arange(deepest, shallowest, -step):
        room = shapely.box(_WALL, -1, 1 - _WALL, depth)
        inner = body.buffer(-_WALL / 2) | shapely.box(_WALL, -1, 1 - _WALL, shallowest)
        if (left := body - (room & inner)).geom_type == "Polygon":
            starts.append(start + mouth * _smooth(left.exterior, len(curve)))
    return starts


def _smooth(ring: shapely.LinearRing, count: int) -> Complex:
    points = shapely.line_interpolate_point(ring, np.arange(count) / count, normalized=True)
    spectrum = curves.spectrum(shapely.get_coordinates(points) @ np.array([1, 1j]))
    rounded = spectrum * np.exp(-((curves.orders(count) / _ORDER) ** 2))
    return curves.anticlockwise(np.fft.ifft(rounded, norm="forward"))
