"""The driver of a capacitance board that answers each request with a line of text."""

import re
import time
from collections.abc import Iterator

import numpy as np

from inverlab.arrays import Floats
from inverlab_instruments.daq import PICOFARAD, Batch, DaqSettings
from inverlab_instruments.serial_link import SerialLink

_FIELD = re.compile(rb" *[-+]?(\d{1,12}(\.\d{1,20})?|\.\d{1,20})([eE][-+]?\d\d?)? *")
_LONGEST_LINE = 2**16
_MOST_REJECTED = 10
_QUIET = 0.05
"""Seconds of silence that show a damaged reply to have ended."""
_STALLED = 0.5
_GREETING_PAUSE = 0.5


def parse(line: bytes, count: int) -> Floats:
    """Farads from `r`, picofarads between commas, and a newline. A ValueError names a fault."""
    if not (line.startswith(b"r") and line.endswith(b"\n")):
        raise ValueError(f"no frame, but {line[:30]!r}")
    fields = line[1:-1].removesuffix(b"\r").split(b",")
    if len(fields) != count:
        raise ValueError(f"{len(fields)} values, but the rig's electrodes make {count}")
    for field in fields:
        if not _FIELD.fullmatch(field):
            raise ValueError(f"the value {field[:30]!r}")
    return np.array(list(map(float, fields))) * PICOFARAD


class AsciiBoard:
    """A capacitance board that sends one frame of text on request, over a serial link."""

    identity = "ect-ascii board"
    """The protocol has none."""

    def __init__(self, settings: DaqSettings) -> None:
        self._link = SerialLink(settings, settings.baud, "ect-ascii board")
        try:
            self._greet()
        finally:
            self._link.close()

    def frames(self, count: int, reference: bool) -> Iterator[Batch]:
        self._link.close()
        self._greet()
        rejected = skipped = 0
        while True:
            self._link.write(b"m3" if reference else b"m1")
            line = self._reply()
            try:
                values = parse(line, count)
            except ValueError as error:
                # The rest of a frame that damage cut in two would answer the next request.
                rejected, skipped = rejected + 1, skipped + len(line) + self._drain()
                if rejected == _MOST_REJECTED:
                    cause = f"{rejected} frames in a row were malformed; the last had {error}"
                    raise self._link.fault(cause) from None
                continue
            beside = time.time_ns(), rejected, rejected, skipped, 0
            yield Batch(values[None], *np.array(beside)[:, None])
            rejected = skipped = 0

    def make_safe(self) -> None:
        """The board measures only on request."""
        self._link.close()

    def close(self) -> None:
        self._link.close()

    def _greet(self) -> None:
        """Ask until it answers, since opening the port restarts many a board."""
        deadline, heard, asked = time.monotonic() + self._link.timeout, b"", 0
        while (left := deadline - time.monotonic()) > 0:
            self._link.write(b"c")
            asked += 1
            if (reply := self._link.read(min(left, _GREETING_PAUSE))).strip() == b"s":
                if asked > 1:
                    self._drain()
                return
            heard = reply or heard
            self._drain()
        if not heard:
            raise self._link.silence()
        raise self._link.fault(
            f"wrong instrument or baud rate: it answers c with {heard[:30]!r}, not with s"
        )

    def _reply(self) -> bytes:
        line, deadline = b"", time.monotonic() + self._link.timeout
        while not line:
            if (left := deadline - time.monotonic()) <= 0:
                raise self._link.silence()
            line = self._link.read(left).lstrip(b"\r\n")  # A newline may trail the greeting.
        while b"\n" not in line and len(line) < _LONGEST_LINE:
            # A board may send the r first, and then measure.
            begun = b"," in line
            if not (more := self._link.read(_STALLED if begun else self._link.timeout)):
                break
            line += more
        return line

    def _drain(self) -> int:
        drained, deadline = 0, time.monotonic() + self._link.timeout
        while time.monotonic() < deadline and (data := self._link.read(_QUIET)):
            drained += len(data)
        return drained
