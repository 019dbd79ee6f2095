"""The picture that sets methods side by side."""

from collections.abc import Mapping

import xarray as xr
from matplotlib.figure import Figure

from inverlab.report import pictures
from inverlab.report.parts import TRUTH, parts_of


def side_by_side(outputs: Mapping[str, xr.Dataset], truth: xr.Dataset) -> Figure:
    """A row for each scene and a column for each method, after one for any true image."""
    true_parts = parts_of(truth, [TRUTH])
    true_images = [part for part in true_parts if part.kind == "image"][:1]
    rows, columns = truth.sizes["frame"], len(true_images) + len(outputs)
    figure, panels = pictures.grid(rows * columns, columns, 3.2, 2.7)
    cells = iter(panels)
    for row in range(rows):
        scene = truth.isel(frame=row)
        for part in true_images:
            pictures.draw_image(next(cells), scene, part, true_parts)
        for method, output in outputs.items():
            frame, axes = output.isel(frame=row).merge(scene), next(cells)
            own = parts_of(output, [method])
            if images := [part for part in own if part.kind == "image"]:
                pictures.draw_image(axes, frame, images[0], own + true_parts)
            else:
                pictures.draw_outlines(axes, frame, own + true_parts)
    for axes, name in zip(panels, ["True scene"] * len(true_images) + [*outputs], strict=False):
        axes.set_title(name, fontsize=11)
    return figure
