"""What follows from an image, and how near it is to the true one."""

import numpy as np
import xarray as xr

from inverlab.arrays import Bools, Floats
from inverlab.images import correlation
from inverlab.layout import variable
from inverlab_thz.rig import ThzRig
from inverlab_thz.scenes import kept


def hoyer(images: Floats) -> Floats:
    """(√M - ‖β‖₁ / ‖β‖₂) / (√M - 1): 0 for an even image, and 1 for a single cell."""
    rows = np.abs(images.reshape(len(images), -1)).astype(float)
    root, norms = np.sqrt(rows.shape[1]), np.linalg.norm(rows, axis=1)
    return (root - rows.sum(axis=1) / np.where(norms > 0, norms, np.nan)) / (root - 1)


def derive(rig: ThzRig, scenes: xr.Dataset) -> xr.Dataset:
    return xr.Dataset({"sparsity": variable("frame", hoyer(scenes["reflectivity"].values), "1")})


def score(rig: ThzRig, output: xr.Dataset, scenes: xr.Dataset) -> xr.Dataset:
    """Pearson's correlation with the true magnitude on each cell."""
    found, true = (data["reflectivity"].values for data in (output, kept(rig, scenes)))
    rows = (images.reshape(len(images), -1) for images in (found, true))
    return xr.Dataset({"correlation": variable("frame", correlation(*rows), "1")})


def right(figures: xr.Dataset) -> Bools:
    """An image is right if it correlates by 0.7."""
    return figures["correlation"].values >= 0.7
