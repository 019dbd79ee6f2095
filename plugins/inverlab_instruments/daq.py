"""What a modality asks of a board that measures whole frames of capacitances."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, Self

from pydantic import Field

from inverlab.arrays import Floats, Ints
from inverlab.devices import Driver, InstrumentSettings

PICOFARAD = 1e-12
MAX_VALUES = {"ect-stream": 255}
"""In a frame, for the drivers whose protocol has a limit."""

_FASTEST_BAUD = 10**9
_HURRY = 1000


class DaqSettings(InstrumentSettings):
    """A capacitance acquisition board on a serial link."""

    driver: str = "ect-stream"
    """A driver that `inverlab plugins` lists."""
    address: str | None = None
    """A serial port such as "/dev/ttyUSB0" or "COM3", or "socket://host:port". --sim needs none."""
    baud: int = Field(115200, ge=50, le=_FASTEST_BAUD)
    """The speed of the link, with 8 data bits, no parity and 1 stop bit."""

    def hurried(self) -> Self:
        """These settings with a link 1000 times faster. Emulated boards keep pace with the link."""
        return self.model_copy(update={"baud": min(self.baud * _HURRY, _FASTEST_BAUD)})


@dataclass(frozen=True)
class Batch:
    """One or more frames that arrived together, and what went wrong just before each.

    Joining a free-running stream in the middle of a packet counts as nothing.
    """

    values: Floats
    """(n, count) float64, in farads."""
    times: Ints
    """(n,) int64: when each frame arrived, in ns since 1970 UTC."""
    lost: Ints
    """(n,) frames that the board sent and that are missing."""
    rejected: Ints
    """(n,) packets that were seen to begin, but failed a check."""
    skipped: Ints
    """(n,) bytes thrown away, including those of rejected packets."""
    clipped: Ints
    """(n,) values at an end of the converter's range."""


class Daq(Driver, Protocol):
    """A connected board. `make_safe` and `close` end any recording."""

    def frames(self, count: int, reference: bool) -> Iterator[Batch]:
        """Endless frames of `count` values, none of them left over from before this call.

        `reference` says that they are for a calibration. A call ends the recording before it.
        """
