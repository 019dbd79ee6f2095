"""A training set as the arrays that networks learn from."""

import numpy as np

from inverlab.arrays import Array, Floats
from inverlab.contracts import Examples, Split
from inverlab_ect.images import fractions_of, pixel_grid
from inverlab_ect.rig import Geometry


def arrays(
    geometry: Geometry, examples: Examples, split: Split, most: int | None = None
) -> tuple[Floats, Array]:
    """Noise-free capacitances, and the filled share of each pixel in the bore, in 255ths."""
    count = min(examples.count(split), most or examples.count(split))
    frames = np.empty((count, len(geometry.pairs())))
    shares = np.empty((count, len(pixel_grid(geometry).points)), np.uint8)
    at = 0
    for block in examples.blocks(split):
        rows = slice(at, at := min(at + block.sizes["frame"], count))
        frames[rows] = block["capacitance"].values[: at - rows.start]
        shares[rows] = (255 * fractions_of(geometry, block) + 0.5)[: at - rows.start]
        if at == count:
            break
    return frames, shares
