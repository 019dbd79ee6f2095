"""What follows from an image, and how near it is to the true one."""

import numpy as np
import xarray as xr

from inverlab.arrays import Bools
from inverlab.images import correlation
from inverlab.layout import variable
from inverlab_ect.images import fractions_of, pixel_grid
from inverlab_ect.patterns import flow_patterns
from inverlab_ect.rig import EctRig


def derive(rig: EctRig, scenes: xr.Dataset) -> xr.Dataset:
    fractions = fractions_of(rig.geometry, scenes)
    filled = np.clip(fractions.mean(axis=1), 0, 1).astype(float)
    patterns = flow_patterns(pixel_grid(rig.geometry), fractions > 0.5)
    return xr.Dataset(
        {"filled_fraction": variable("frame", filled, "1"), "flow_pattern": ("frame", patterns)}
    )


def score(rig: EctRig, output: xr.Dataset, scenes: xr.Dataset) -> xr.Dataset:
    """Pearson's correlation, and ‖ĝ - g‖ / ‖g‖, with g from 0 where empty to 1 where full."""
    found, true = (fractions_of(rig.geometry, images) for images in (output, scenes))
    wrong = found - true
    sizes = np.vecdot(true, true)
    figures = {
        "correlation": correlation(found, true),
        "image_error": np.sqrt(np.vecdot(wrong, wrong) / np.where(sizes > 0.01, sizes, np.nan)),
        "misplaced_fraction": np.abs(wrong, out=wrong).mean(axis=1),
    }
    return xr.Dataset({k: variable("frame", v.astype(float), "1") for k, v in figures.items()})


def right(figures: xr.Dataset) -> Bools:
    """An image is right if it correlates by 0.8, or misplaces under 2% of the bore."""
    return (figures["correlation"].values >= 0.8) | (figures["misplaced_fraction"].values < 0.02)
