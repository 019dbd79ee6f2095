"""Principal components."""

import numpy as np
import scipy.linalg

from inverlab.arrays import Floats


def principal_components(rows: Floats, count: int) -> tuple[Floats, Floats]:
    """The leading directions of `rows`, as orthonormal columns, and the RMS along each.

    The rows are used as they are, not centred. Directions lost in rounding are left out.
    """
    wide = rows.shape[0] < rows.shape[1]
    gram = (rows @ rows.T if wide else rows.T @ rows).astype(np.float64)
    top = (max(len(gram) - count, 0), len(gram) - 1)
    power, vectors = scipy.linalg.eigh(gram, subset_by_index=top)
    kept = np.flatnonzero(power > power[-1] * np.finfo(rows.dtype).eps)[::-1]
    singular, directions = np.sqrt(power[kept]), vectors[:, kept].astype(rows.dtype)
    if wide:
        directions = rows.T @ directions / singular.astype(rows.dtype)
    return directions, singular / np.sqrt(len(rows))
