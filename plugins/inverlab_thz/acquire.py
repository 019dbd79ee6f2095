"""A scan: receivers in the outer loop, as relays are slow and wear, and codes in the inner."""

from collections.abc import Iterator

import xarray as xr

from inverlab.devices import Instruments
from inverlab.errors import InputError
from inverlab_instruments.aperture import CodedAperture
from inverlab_instruments.switch import Routes, banks, routes_for
from inverlab_instruments.vna import Vna
from inverlab_thz import codes
from inverlab_thz.rig import ThzRig


def routes(rig: ThzRig) -> Routes:
    assert rig.instruments.switch
    count = len(rig.geometry.receivers)
    return routes_for("receivers", count, rig.wiring.receivers, banks(rig.instruments.switch))


def check_bench(rig: ThzRig) -> None:
    if not (rig.instruments.vna and rig.instruments.aperture):
        raise InputError("A thz bench needs both instruments.vna and instruments.aperture.")
    codes.states(rig.geometry)
    count = len(rig.geometry.receivers)
    if rig.instruments.switch:
        routes(rig)
    elif len(set(rig.parameters())) != count or (count > 3 and not rig.wiring.parameters):
        raise InputError(
            f"With no switch, wiring.parameters must name a different measurement for each of "
            f"{count} receivers. The preset ports shows how."
        )


def scan(rig: ThzRig, instruments: Instruments) -> Iterator[xr.Dataset]:
    """One sweep at a time, frame after frame."""
    vna: Vna = instruments["vna"]
    aperture: CodedAperture = instruments["aperture"]
    patterns, switched = codes.states(rig.geometry), "switch" in instruments
    aperture.configure(patterns.shape[1:], rig.geometry.aperture.bits)
    vna.configure(rig.geometry.frequencies, () if switched else rig.parameters())
    vna.rf_on()
    while True:
        for receiver, route in enumerate(routes(rig) if switched else [()], start=1):
            if switched:
                instruments["switch"].connect(route)
            for code, pattern in enumerate(patterns, start=1):
                aperture.show(pattern)
                values = vna.sweep().reshape(-1, rig.geometry.points)
                if switched:
                    place = {"code": code, "receiver": receiver}
                    yield xr.Dataset({"transmission": ("frequency", values[0])}, place)
                else:
                    sweep = ("receiver", "frequency"), values
                    yield xr.Dataset({"transmission": sweep}, {"code": code})
