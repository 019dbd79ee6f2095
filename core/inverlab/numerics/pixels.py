"""From images to the triangles of a mesh."""

import numpy as np
import scipy.ndimage
import scipy.sparse

from inverlab.arrays import Bools, Floats, Ints
from inverlab.numerics.compiling import kernel

_SAMPLES_A_SIDE = 10


def nearest(x: Floats, y: Floats, known: Bools, points: Floats) -> Ints:
    """For each point (..., 2), the nearest `known` pixel of a flat image (y, x).

    `x` and `y` are the pixels' centres, in rising order.
    """
    column, row = (
        np.searchsorted((line[1:] + line[:-1]) / 2, points[..., axis])
        for axis, line in enumerate([x, y])
    )
    places = scipy.ndimage.distance_transform_edt(
        ~known, return_distances=False, return_indices=True
    )
    return (places[0] * len(x) + places[1])[row, column]


class Averaging:
    """Means of images on triangles, whose `corners` are (triangle, 3, 2). See `nearest`."""

    def __init__(self, corners: Floats, x: Floats, y: Floats, known: Bools) -> None:
        # The centroids of the n² small triangles into which each one divides.
        n = _SAMPLES_A_SIDE
        i, j = np.indices((n, n)).reshape(2, -1)
        a, b = (np.where(i + j < n, k + 1 / 3, n - k - 1 / 3) / n for k in (i, j))
        samples = np.column_stack([a, b, 1 - a - b]) @ corners
        offsets = samples - corners.mean(axis=1, keepdims=True)
        # Over their own covariance, so that a moment is the slope of a fitted plane.
        slopes = offsets @ np.linalg.inv(offsets.transpose(0, 2, 1) @ offsets)
        keys = nearest(x, y, known, samples) + known.size * np.arange(len(corners))[:, None]
        keys, entries = np.unique(keys.ravel(), return_inverse=True)
        parts = np.full(len(entries), 1 / n**2), *slopes.reshape(-1, 2).T
        self._weights = np.column_stack([np.bincount(entries, part) for part in parts])
        self._pixels = (keys % known.size).astype(np.uint32)
        self._starts = np.searchsorted(keys, known.size * np.arange(len(corners) + 1))
        self.means = scipy.sparse.csr_array(
            (self._weights[:, 0], self._pixels, self._starts), shape=(len(corners), known.size)
        )
        """The matrix from a flat image to its plain means."""

    def laminates(self, images: Floats, least: float) -> Floats:
        """Each triangle's tensor (image, triangle, 3); NaN if it has a pixel below `least`.

        A triangle that an edge cuts acts as a stack of layers: the harmonic mean holds across
        them, and the arithmetic mean along them. One number for both errs several times as much.
        """
        out = np.empty((len(images), len(self._starts) - 1, 3))
        kind = np.float32 if images.dtype == np.float32 else np.float64
        flat = np.ascontiguousarray(images, kind).reshape(len(images), -1)
        _laminates(flat, self._starts, self._pixels, self._weights, least, out)
        return out


@kernel
def _laminates(
    images: Floats, starts: Ints, pixels: Ints, weights: Floats, least: float, out: Floats
) -> None:
    for f, image in enumerate(images):
        for t in range(len(starts) - 1):
            first, uniform = image[pixels[starts[t]]], True
            for k in range(np.uintp(starts[t]), np.uintp(starts[t + 1])):
                uniform &= image[pixels[k]] == first
            along = across = first if first >= least else np.nan
            x = y = 0.0
            if not uniform:
                along = inverse = 0.0
                for k in range(np.uintp(starts[t]), np.uintp(starts[t + 1])):
                    value = image[pixels[k]] if image[pixels[k]] >= least else np.nan
                    along += weights[k, 0] * value
                    inverse += weights[k, 0] / value
                    x += weights[k, 1] * value
                    y += weights[k, 2] * value
                across = 1 / inverse
            drop = (along - across) / (x * x + y * y + 2e-12)
            out[f, t, 0] = along - drop * (x * x + 1e-12)
            out[f, t, 1] = -drop * x * y
            out[f, t, 2] = along - drop * (y * y + 1e-12)
