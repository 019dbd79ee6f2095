"""What a modality asks of a switch."""

from collections.abc import Sequence
from typing import Literal, Protocol, Self

from pydantic import Field

from inverlab.devices import EMULATED_PACE, Driver, InstrumentSettings
from inverlab.units import Duration


class SwitchSettings(InstrumentSettings):
    """A switch that routes the instruments to the elements."""

    driver: str = "keysight-34980a"
    """A driver that `inverlab plugins` lists."""
    settling: Duration = Field(0.07, ge=0, le=60)
    """How long the contacts need after they move."""
    module: Literal["rf", "relay"] = "rf"
    """Use "rf" if closing a channel releases the rest of its bank, "relay" if it does not."""

    def hurried(self) -> Self:
        return self.model_copy(update={"settling": self.settling * EMULATED_PACE})


class Switch(Driver, Protocol):
    """A connected switch."""

    def connect(self, channels: Sequence[int]) -> None:
        """Close these channels, release all others that can be released, and let them settle."""
