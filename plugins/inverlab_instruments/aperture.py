"""What a modality asks of a coded aperture."""

from typing import Protocol, Self

from pydantic import Field

from inverlab.arrays import Ints
from inverlab.devices import EMULATED_PACE, Driver
from inverlab.units import Duration
from inverlab_instruments.serial_link import SerialSettings


class ApertureSettings(SerialSettings):
    """The controller of a coded aperture, on a serial link."""

    driver: str = "coded-aperture"
    """A driver that `inverlab plugins` lists."""
    settling: Duration = Field(0.002, ge=0, le=60)
    """How long the elements need after a pattern is latched."""

    def hurried(self) -> Self:
        return super().hurried().model_copy(update={"settling": self.settling * EMULATED_PACE})


class CodedAperture(Driver, Protocol):
    """A connected aperture."""

    def configure(self, shape: tuple[int, ...], bits: int) -> None:
        """Expect patterns of these rows and columns. Refuses if the aperture has others."""

    def show(self, states: Ints) -> None:
        """Set each element's state, from the top left, and let them settle."""
