"""Which switch channels connect each antenna."""

from collections.abc import Iterator
from itertools import product

from inverlab.errors import InputError
from inverlab_scattering.obstacle.rig import ObstacleRig

Routes = list[tuple[int, ...]]

_WAYS = 4
_BANKS = [1000 * slot + 100 * bank for slot, bank in product(range(1, 9), range(1, 5))]


def routes(rig: ObstacleRig) -> tuple[Routes, Routes]:
    """The channels to close for each transmitter, and for each receiver."""
    if rig.instruments.vna is None or rig.instruments.switch is None:
        raise InputError("An obstacle bench needs both instruments.vna and instruments.switch.")
    if (rig.wiring.transmitters is None) != (rig.wiring.receivers is None):
        raise InputError(
            "rig.toml must set both wiring.transmitters and wiring.receivers, or neither."
        )
    banks, found = iter(_BANKS), []
    for name, given in rig.wiring:
        count = getattr(rig.geometry, name).count
        wired = _tree(count, banks) if given is None else list(given)
        if len(wired) != count or len({frozenset(route) for route in wired}) != count:
            raise InputError(
                f"wiring.{name} must give a different route for each of {count} antennas."
            )
        found.append(wired)
    return found[0], found[1]


def _tree(count: int, banks: Iterator[int]) -> Routes:
    """Antennas fill banks in order, and those banks' common ports fill the next ones."""
    wired: Routes = [()] * count
    span = 1
    while span < count:
        level = [next(banks, None) for _ in range(0, count, span * _WAYS)]
        for antenna in range(count):
            bank = level[antenna // (span * _WAYS)]
            if bank is None:
                raise InputError(
                    f"So many antennas need more than the switch's {len(_BANKS)} four-way banks. "
                    "Set wiring.transmitters and wiring.receivers."
                )
            wired[antenna] += (bank + antenna // span % _WAYS + 1,)
        span *= _WAYS
    return wired
