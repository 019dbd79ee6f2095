from contextlib import closing

import pytest

from inverlab import InstrumentError
from inverlab_instruments.emulation import Fault
from inverlab_instruments.keysight_e4980a.driver import E4980A
from inverlab_instruments.keysight_e4980a.emulator import E4980AEmulator
from inverlab_instruments.lcr import MeterSettings


@pytest.fixture
def bench():
    emulator = E4980AEmulator(MeterSettings())
    readings = iter(range(1, 100))
    emulator.response = lambda: 1.23456789e-12 * next(readings)
    with emulator.serve() as address:
        settings = MeterSettings(address=address, level="0.5 V", timeout=0.5)
        with closing(E4980A(settings)) as meter:
            yield meter, emulator


def test_the_signal_is_on_only_between_start_and_the_safe_state(bench):
    meter, emulator = bench
    wanted = {"function": "CPRP", "frequency": 1e6, "trigger": "BUS", "level": 0, "aperture": "MED"}
    assert emulator.settings.items() >= wanted.items()
    meter.start()
    assert emulator.settings["level"] == 0.5
    assert [meter.read(), meter.read()] == [1.23456789e-12, 2.46913578e-12]
    meter.make_safe()
    assert emulator.settings["level"] == 0


@pytest.mark.parametrize("status", [-1, 1, 3, 4])
def test_a_fault_status_is_an_error_however_normal_the_value(bench, status):
    meter, emulator = bench
    meter.start()
    emulator.status = status
    with pytest.raises(InstrumentError, match=rf"status \{status:+d}"):
        meter.read()


@pytest.mark.parametrize(
    "fault",
    [
        Fault("FETC", delay=1),
        *(Fault("FETC", reply=r) for r in (b"x\n", b"9.9E37,1,0\n", b"nan,1,0\n")),
    ],
)
def test_a_late_or_garbled_reply_never_becomes_a_reading(bench, fault):
    meter, emulator = bench
    meter.start()
    emulator.faults.append(fault)
    with pytest.raises(InstrumentError):
        meter.read()
    assert meter.read() == 2.46913578e-12
