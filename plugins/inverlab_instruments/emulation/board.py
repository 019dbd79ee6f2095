"""What the emulators of capacitance boards share."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import repeat

import numpy as np

from inverlab.arrays import Floats
from inverlab_instruments.daq import PICOFARAD, DaqSettings
from inverlab_instruments.emulation.server import Fault, listen

_BITS_A_BYTE = 10


class BoardEmulator:
    """An `Emulator` that keeps the pace of its serial link."""

    def __init__(self, settings: DaqSettings) -> None:
        self.source: Callable[[], Iterator[Floats]] = lambda: repeat(np.full((1, 120), PICOFARAD))
        """Endless blocks of frames in farads. It is called afresh for each client."""
        self.faults: list[Fault] = []
        """Append to this to spoil what is sent."""
        self._bytes_a_second = settings.baud / _BITS_A_BYTE

    @contextmanager
    def serve(self, port: int = 0) -> Iterator[str]:
        with listen(self._converse, port) as bound:
            yield f"socket://127.0.0.1:{bound}"

    async def _converse(self, client: socket.socket) -> None:
        raise NotImplementedError
