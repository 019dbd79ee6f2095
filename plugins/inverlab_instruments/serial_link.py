"""The link to an instrument on a serial port, or on a socket that stands for one."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import serial
from pydantic import Field
from serial.urlhandler import protocol_socket

from inverlab.devices import InstrumentSettings
from inverlab.errors import BusyError, InstrumentError

_MOST_BYTES = 2**18
_PAUSES = (5e-5, 4e-3)
_FASTEST_BAUD = 10**9
_HURRY = 1000
_LONGEST_REPLY = 2**17


class SerialSettings(InstrumentSettings):
    """An instrument on a serial link."""

    address: str | None = None
    """A serial port such as "/dev/ttyUSB0" or "COM3", or "socket://host:port". --sim needs none."""
    baud: int = Field(115200, ge=50, le=_FASTEST_BAUD)
    """The speed of the link, with 8 data bits, no parity and 1 stop bit."""

    def hurried(self) -> Self:
        """These settings with a link 1000 times faster. Emulated boards keep pace with the link."""
        return self.model_copy(update={"baud": min(self.baud * _HURRY, _FASTEST_BAUD)})


class _Socket(protocol_socket.Serial):
    """pyserial's own discards what arrives as it opens, and sleeps for 0.3 s as it closes."""

    def reset_input_buffer(self) -> None:
        """A new connection holds nothing old."""

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._socket.close()  # type: ignore[attr-defined]


class SerialLink:
    """8 data bits, no parity, 1 stop bit. It opens on first use, with nothing old in its buffer."""

    def __init__(self, settings: InstrumentSettings, baud: int, model: str) -> None:
        self.timeout = settings.timeout
        self._address, self._baud, self._model = settings.address, baud, model
        self._port: serial.SerialBase | None = None

    def fault(self, cause: str) -> InstrumentError:
        """An error that names this instrument."""
        return InstrumentError(f"{self._model} at {self._address}: {cause}.")

    def silence(self) -> InstrumentError:
        return self.fault(
            f"timeout: the port was silent for {self.timeout:.3g} s. "
            "Check that the instrument is on, and that this is its port"
        )

    def write(self, message: bytes) -> None:
        with self._using() as port:
            port.write(message)

    def read(self, patience: float) -> bytes:
        """All that has arrived, once anything has; nothing if `patience` seconds pass first."""
        deadline, pause = time.monotonic() + patience, _PAUSES[0]
        with self._using() as port:
            # Never blocking: a read that waits loses what it holds if the cable is pulled.
            while not (data := port.read(_MOST_BYTES)) and time.monotonic() < deadline:
                time.sleep(pause)
                pause = min(2 * pause, _PAUSES[1])
        return bytes(data)

    def ask(self, message: str, last: str) -> list[str]:
        """Send, and give the lines up to one that matches the pattern `last`."""
        heard, deadline = b"", time.monotonic() + self.timeout
        try:
            self.write(message.encode())
            while len(heard) < _LONGEST_REPLY and (left := deadline - time.monotonic()) > 0:
                heard += self.read(left)
                lines = [line.strip() for line in heard.decode("ascii", "replace").split("\n")[:-1]]
                if (lines := [*filter(None, lines)]) and re.fullmatch(last, lines[-1]):
                    return lines
            if heard.strip():
                raise self.fault(f"unexpected reply {heard[:60]!r} to {message.strip()[:20]}")
            raise self.silence()
        except BaseException:
            self.close()  # A late reply would answer the next message.
            raise

    def close(self) -> None:
        port, self._port = self._port, None
        if port is not None:
            with suppress(Exception):
                port.close()

    @contextmanager
    def _using(self) -> Iterator[serial.SerialBase]:
        port = self._port = self._port or self._open()
        try:
            yield port
        except Exception as error:
            # By system, that is a SerialException, an OSError or a termios.error.
            self.close()
            raise self.fault(f"disconnected. Was the cable unplugged? ({error})") from error

    def _open(self) -> serial.SerialBase:
        if not self._address:
            raise InstrumentError(f"The {self._model} has no address. Give it one in the rig.")
        url = re.sub(r"(?i)^TCPIP\d*::(.+)::(\d+)::SOCKET$", r"socket://\1:\2", self._address)
        opener = _Socket if url.lower().startswith("socket://") else serial.serial_for_url
        try:
            return opener(url, self._baud, timeout=0, write_timeout=self.timeout, exclusive=True)
        except Exception as error:
            if "exclusively lock" in str(error):
                raise BusyError(f"{self._address} is in use by another program.") from error
            cause = getattr(error.__context__, "strerror", None) or error
            raise self.fault(
                f'cannot open the port: {cause}. Write it as "/dev/ttyUSB0", "COM3" or '
                '"socket://host:port"'
            ) from error
