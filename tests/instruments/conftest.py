import socket
from contextlib import ExitStack, closing

import numpy as np
import pytest

from inverlab_instruments.keysight_34980a.driver import Switch34980A
from inverlab_instruments.keysight_34980a.emulator import Switch34980AEmulator
from inverlab_instruments.keysight_pna.driver import Pna
from inverlab_instruments.keysight_pna.emulator import PnaEmulator
from inverlab_instruments.switch import SwitchSettings
from inverlab_instruments.vna import VnaSettings


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def cable():
    """A response in which frequency, sign and byte order all show."""
    return lambda f: 0.5 / (1 + f / 4e9) * np.exp(-2j * np.pi * f * 0.37e-9)


@pytest.fixture
def analyser(stack, cable):
    """A PNA emulator that is listening at `.address`."""
    emulator = PnaEmulator(VnaSettings())
    emulator.response = cable
    emulator.address = stack.enter_context(emulator.serve())
    return emulator


@pytest.fixture
def open_pna(stack, analyser):
    def open_pna(**settings):
        settings = VnaSettings(**{"address": analyser.address} | settings)
        return stack.enter_context(closing(Pna(settings)))

    return open_pna


@pytest.fixture
def mainframe(stack):
    """Starts a 34980A emulator, listening at `.address`."""

    def mainframe(module="rf", settling=0.005):
        emulator = Switch34980AEmulator(SwitchSettings(module=module, settling=settling))
        emulator.address = stack.enter_context(emulator.serve())
        return emulator

    return mainframe


@pytest.fixture
def open_switch(stack):
    def open_switch(emulator, **settings):
        settings = SwitchSettings(**{"address": emulator.address, "settling": 0.005} | settings)
        return stack.enter_context(closing(Switch34980A(settings)))

    return open_switch


@pytest.fixture
def terminal(stack):
    """Opens a bare socket to an emulator, as a function from text to one line of reply."""

    def terminal(emulator):
        port = int(emulator.address.split("::")[2])
        client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=20))
        replies = stack.enter_context(client.makefile("rb"))

        def ask(text):
            client.sendall(text.encode() + b"\n")
            return replies.readline().decode().rstrip("\n")

        return ask

    return terminal
