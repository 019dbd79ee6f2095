"""What emulators share: a loopback server, a SCPI parser and faults for tests."""

from inverlab_instruments.emulation.instrument import ScpiEmulator
from inverlab_instruments.emulation.parser import ScpiError
from inverlab_instruments.emulation.server import Fault

__all__ = ["Fault", "ScpiEmulator", "ScpiError"]
