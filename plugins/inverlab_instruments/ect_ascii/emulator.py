"""The wire protocol of a capacitance board that sends text on request."""

import asyncio
import socket
from itertools import chain

from inverlab_instruments.daq import PICOFARAD
from inverlab_instruments.emulation.board import BoardEmulator
from inverlab_instruments.emulation.server import due, send


class AsciiBoardEmulator(BoardEmulator):
    """A board that answers `c` with `s`, and `m` and a digit with a frame. It ignores the rest."""

    async def _converse(self, client: socket.socket) -> None:
        frames, before = chain.from_iterable(self.source()), ""
        while received := await asyncio.get_running_loop().sock_recv(client, 4096):
            for letter in received.decode("latin-1"):
                if letter == "c":
                    await send(client, b"s", due(self.faults, letter))
                elif before == "m" and letter in "0123456789":
                    values = ",".join(f"{value:08.5f}" for value in next(frames) / PICOFARAD)
                    await asyncio.sleep(len(values) / self._bytes_a_second)
                    await send(client, f"r{values}\n".encode(), due(self.faults, before + letter))
                before = letter
