from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inverlab import InputError, InstrumentError
from inverlab_instruments.aperture import ApertureSettings
from inverlab_instruments.coded_aperture.driver import Surface
from inverlab_instruments.coded_aperture.emulator import SurfaceEmulator
from inverlab_instruments.coded_aperture.patterns import decode, encode
from inverlab_instruments.emulation import Fault
from inverlab_instruments.minicircuits_rc.driver import MiniCircuits
from inverlab_instruments.minicircuits_rc.emulator import MiniCircuitsEmulator
from inverlab_instruments.switch import SwitchSettings

LEFT = np.tile(np.arange(16) < 8, (16, 1)).astype(int)


@pytest.fixture
def pair(stack):
    def pair(driver, emulator, settings):
        emulator = emulator(settings(settling=0.02))
        address = stack.enter_context(emulator.serve())
        return stack.enter_context(
            closing(driver(settings(address=address, settling=0.02, timeout=0.4)))
        ), emulator

    return pair


@pytest.fixture
def aperture(pair):
    return pair(Surface, SurfaceEmulator, ApertureSettings)


@pytest.fixture
def switch(pair):
    return pair(MiniCircuits, MiniCircuitsEmulator, SwitchSettings)


def test_the_left_half_is_ff00_sixteen_times_and_is_in_place_on_return(aperture):
    driver, emulator = aperture
    driver.configure((16, 16), 1)
    driver.show(LEFT)
    np.testing.assert_array_equal(emulator.pattern(), LEFT)
    assert "!0x" + "FF00" * 16 in emulator.received
    assert "inverlab-emulator" in driver.identity


@given(
    st.integers(1, 9), st.integers(1, 9), st.integers(1, 8), st.integers(0, 99), st.text(max_size=9)
)
def test_any_pattern_survives_the_wire_and_no_other_text_is_one(rows, columns, bits, seed, extra):
    states = np.random.default_rng(seed).integers(2**bits, size=(rows, columns))
    np.testing.assert_array_equal(decode(encode(states, bits), states.shape, bits), states)
    with pytest.raises(ValueError):  # noqa: PT011
        decode(encode(states, bits) + extra + "0", states.shape, bits)


def test_an_aperture_of_another_size_is_named(aperture):
    with pytest.raises(InstrumentError, match="16 x 16 elements, but the rig has 8 x 16"):
        aperture[0].configure((8, 16), 1)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Fault("!0x", delay=0.6), "silent"),
        (Fault("!0x", reply=b"#ERROR\n"), "unexpected reply"),
        (Fault("!0x", drop=True), "disconnected"),
        (Fault("?Pattern", reply=b"#0X" + b"F" * 64 + b"\n"), "another pattern"),
    ],
)
def test_a_pattern_that_is_not_confirmed_is_an_error_and_the_next_one_works(aperture, fault, cause):
    driver, emulator = aperture
    emulator.faults.append(fault)
    with pytest.raises(InstrumentError, match=cause):
        driver.show(LEFT)
    driver.show(LEFT.T)
    np.testing.assert_array_equal(emulator.pattern(), LEFT.T)


def test_the_switch_has_settled_on_return_and_is_open_when_safe(switch):
    driver, emulator = switch
    for channels in [13, 21], [12]:
        driver.connect(channels)
        assert emulator.closed() == set(channels)
    emulator.faults.append(Fault("STATE", drop=True))
    driver.make_safe()
    assert not emulator.closed()
    assert driver.identity == "Mini-Circuits,RC-2SP4T-A18,inverlab-emulator"


def test_a_refused_move_and_a_channel_that_the_box_lacks_are_named(switch):
    driver, emulator = switch
    emulator.faults.append(Fault("STATE:2", reply=b"0\r\n"))
    with pytest.raises(InstrumentError, match="switch A refused"):
        driver.connect([12])
    for channels in [15], [31], [11, 12], [1101]:
        with pytest.raises(InputError, match="cannot close"):
            driver.connect(channels)
