"""Makes the emulated board, or meter and matrix, see the flow through imperfect channels."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count

import numpy as np
from numpy.random import Generator

from inverlab.arrays import Floats
from inverlab.contracts import Playlist
from inverlab.devices import Instruments
from inverlab_ect import physics
from inverlab_ect.acquire import routes
from inverlab_ect.rig import EctRig

_BLOCK = 256
_GAINS = (0.85, 1.15)
_BOARD_STRAYS = (0.1e-12, 1.5e-12)
_MATRIX_STRAYS = (20e-12, 40e-12)


def emulate(rig: EctRig, playlist: Playlist, emulators: Instruments) -> None:
    """reading = gain · (capacitance + noise) + stray, with a gain and a stray for each pair."""
    references = dict(zip(("empty", "full"), physics.references(rig.geometry), strict=True))
    # The same channels in every run, so that a calibration stays true.
    channels, pairs = np.random.default_rng(0), len(rig.geometry.pairs())
    gain = channels.uniform(*_GAINS, pairs)
    stray = channels.uniform(*(_BOARD_STRAYS if "daq" in emulators else _MATRIX_STRAYS), pairs)

    def readings(reference: str | None, rng: Generator, skip: int, frames: int) -> Floats:
        clean = references[reference] if reference else playlist.ahead(skip, frames)
        noise = physics.deviation(rig, clean) * rng.standard_normal((frames, pairs))
        return gain * (clean + noise) + stray

    def source() -> Iterator[Floats]:
        reference, rng = playlist.reference, playlist.rng
        return (readings(reference, rng, skip, _BLOCK) for skip in count(0, _BLOCK))

    if "daq" in emulators:
        emulators["daq"].source = source
        return
    wired = {route: pair for pair, route in enumerate(routes(rig))}
    frame = lru_cache(1)(lambda turn: readings(playlist.reference, playlist.rng, 0, 1)[0])

    def respond() -> float:
        if (pair := wired.get(emulators["switch"].closed())) is None:
            return _MATRIX_STRAYS[0]
        reading = float(frame(playlist.turn)[pair])
        if pair == pairs - 1:
            playlist.advance()
        return reading

    emulators["meter"].response = respond
