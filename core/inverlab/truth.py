"""True scenes stored beside other data, under the prefix `true_`.

Their dimensions take the prefix too, since a scene is tied to no method's grid.
"""

import xarray as xr

PREFIX = "true_"


def as_truth(scenes: xr.Dataset) -> xr.Dataset:
    scenes = (
        scenes.reset_coords(drop=True).drop_vars("frame", errors="ignore").drop_attrs(deep=False)
    )
    names = {*scenes.variables, *scenes.dims} - {"frame"}
    return scenes.rename({name: f"{PREFIX}{name}" for name in names})


def truth_in(data: xr.Dataset) -> xr.Dataset | None:
    """The true scenes that `data` holds, under their own names."""
    if not (held := [name for name in data.data_vars if str(name).startswith(PREFIX)]):
        return None
    scenes = data[held].reset_coords(drop=True)
    names = [name for name in {*scenes.variables, *scenes.dims} if str(name).startswith(PREFIX)]
    return scenes.rename({name: str(name).removeprefix(PREFIX) for name in names})
