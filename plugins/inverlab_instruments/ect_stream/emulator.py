"""The wire protocol of a free-running capacitance board."""

import asyncio
import socket
import time

from inverlab_instruments.ect_stream.packets import encode
from inverlab_instruments.emulation.board import BoardEmulator
from inverlab_instruments.emulation.server import due, send

_BURST_SECONDS = 0.01


class StreamBoardEmulator(BoardEmulator):
    """A board that streams from the moment a client connects. Any fault spoils its next burst."""

    async def _converse(self, client: socket.socket) -> None:
        free = time.monotonic()
        for frames in self.source():
            packets = encode(frames)
            size = len(packets) // len(frames)
            burst = size * max(int(self._bytes_a_second * _BURST_SECONDS / size), 1)
            for start in range(0, len(packets), burst):
                part = packets[start : start + burst]
                # A link cannot make up for time that it stood idle.
                free = max(free, time.monotonic() - _BURST_SECONDS)
                free += len(part) / self._bytes_a_second
                await asyncio.sleep(free - time.monotonic())
                await send(client, part, due(self.faults, ""))
