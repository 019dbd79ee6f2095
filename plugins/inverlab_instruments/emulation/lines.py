"""What the emulators of line protocols share."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from socket import socket

from inverlab_instruments.emulation.server import Fault, answer_lines, listen


class LineEmulator:
    """An `Emulator` that answers each line."""

    address_form = "socket://127.0.0.1:{}"

    def __init__(self) -> None:
        self.faults: list[Fault] = []
        """Append to this to spoil a reply."""
        self.received: deque[str] = deque(maxlen=1000)
        """The latest lines from all clients."""

    @contextmanager
    def serve(self, port: int = 0) -> Iterator[str]:
        with listen(self._converse, port) as bound:
            yield self.address_form.format(bound)

    async def _converse(self, client: socket) -> None:
        async def answer(line: str | None) -> bytes:
            self.received.extend([] if line is None else [line])
            return await self._answer(line)

        await answer_lines(client, answer, self.faults)

    async def _answer(self, line: str | None) -> bytes:
        """The reply, or no bytes. None stands for a line that was too long."""
        raise NotImplementedError
