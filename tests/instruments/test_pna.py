import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pydantic import ValidationError

from inverlab.devices import EMULATOR_MARK
from inverlab.errors import InputError, InstrumentError
from inverlab_instruments.emulation import Fault
from inverlab_instruments.keysight_pna.driver import Pna
from inverlab_instruments.keysight_pna.emulator import PnaEmulator
from inverlab_instruments.vna import VnaSettings

BAND = np.linspace(2e9, 6e9, 5)


def ready(pna, frequencies=BAND):
    pna.configure(frequencies)
    pna.rf_on()
    return pna


@pytest.mark.parametrize("points", [1, 2, 201, 20001])
def test_a_sweep_gives_the_response(open_pna, cable, points):
    f = np.linspace(1e9, 3e11, points)
    assert_array_equal(ready(open_pna(), f).sweep(), cable(f))


def test_each_sweep_is_one_fresh_sweep_in_two_round_trips(open_pna, analyser):
    calls = []
    analyser.response = lambda f: calls.append(f) or np.full(f.size, len(calls))
    pna = ready(open_pna())
    analyser.received.clear()
    assert [pna.sweep()[0] for _ in range(3)] == [1, 2, 3]
    assert analyser.sweeps == 3
    assert len(analyser.received) == 6


def test_every_message_holds_a_query_so_none_stalls(open_pna, analyser):
    pna = ready(open_pna())
    pna.sweep()
    pna.make_safe()
    assert all("?" in line for line in analyser.received)


def test_rf_is_off_on_opening_and_until_asked_for(open_pna, analyser):
    assert analyser.rf
    pna = open_pna()
    assert EMULATOR_MARK in pna.identity
    pna.configure(BAND)
    assert not analyser.rf
    assert np.abs(pna.sweep()).max() < 1e-7
    pna.rf_on()
    assert analyser.rf
    pna.make_safe()
    assert not analyser.rf


def test_the_last_users_state_does_not_matter(open_pna, analyser, terminal, cable):
    ask = terminal(analyser)
    ask(
        "FORM REAL,32;:FORM:BORD NORM;:TRIG:SOUR EXT;:SENS:SWE:TYPE LOG;POIN 7;:SENS:AVER ON;"
        ":SENS:FREQ:STAR 20e9;STOP 30e9;:SOUR:POW 10;:CALC:PAR:EXT 'inverlab',S22;"
        "EXT 'theirs',S11;SEL 'theirs';:NONSENSE;MORE;*OPC?"
    )
    pna = ready(open_pna(power="-17.5 dBm", if_bandwidth="300 Hz"))
    assert_array_equal(pna.sweep(), cable(BAND))
    settings = ask("SOUR:POW?;:SENS:BWID?;AVER?").split(";")
    assert [float(value) for value in settings] == [-17.5, 300, 0]
    assert "theirs" in ask("CALC:PAR:CAT:EXT?")


@pytest.mark.parametrize("parameter", ["S11", "S43", "A/R1,1"])
def test_the_parameter_is_the_one_measured(open_pna, stack, parameter):
    emulator = PnaEmulator(VnaSettings(parameter=parameter))
    address = stack.enter_context(emulator.serve())
    assert_array_equal(ready(open_pna(address=address, parameter=parameter)).sweep(), 1)
    assert np.abs(ready(open_pna(address=address, parameter="S21")).sweep()).max() < 1e-7


@pytest.mark.parametrize(
    "settings",
    [{"parameter": "S21;:OUTP 1"}, {"parameter": "S21\n"}, {"power": 30}, {"if_bandwidth": 0}],
)
def test_unsafe_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        VnaSettings(**settings)


@pytest.mark.parametrize(
    "frequencies", [[], [1e9, 2e9, 4e9], [2e9, 1e9], [1e9, 1e9], [np.nan], [-1e9], [[1e9, 2e9]]]
)
def test_frequencies_must_make_a_linear_sweep(open_pna, frequencies):
    with pytest.raises(InputError):
        open_pna().configure(np.array(frequencies))


@pytest.mark.parametrize(
    ("setting", "limits", "message"),
    [
        ("start", (3e9, 9e9), "start frequency to 3000000000 Hz, not 2000000000 Hz"),
        ("stop", (1e9, 5e9), "stop frequency to 5000000000 Hz"),
        ("points", (1, 3), "number of points to 3, not 5"),
        ("power", (-5, 5), "power to -5 dBm, not -10 dBm"),
        ("bandwidth", (1, 100), "if_bandwidth to 100 Hz"),
    ],
)
def test_a_clamped_setting_is_refused(open_pna, analyser, setting, limits, message):
    pna = ready(open_pna())
    analyser.limits[setting] = limits
    with pytest.raises(InstrumentError, match=message):
        pna.configure(BAND)
    with pytest.raises(InputError, match="Configure"):
        pna.sweep()


def test_a_block_of_newlines_survives_in_pieces(open_pna, analyser):
    values = np.frombuffer(b"\n" * 16 * BAND.size, complex)
    analyser.response = lambda f: values
    pna = ready(open_pna())
    analyser.faults.append(Fault("DATA?", piece=3))
    assert_array_equal(pna.sweep(), values)


def test_a_late_reply_never_answers_the_next_query(open_pna, analyser):
    analyser.response = lambda f: np.full(f.size, analyser.sweeps)
    pna = ready(open_pna(timeout=0.5))
    analyser.faults.append(Fault("DATA?", delay=0.7))
    with pytest.raises(InstrumentError, match="timeout"):
        pna.sweep()
    assert_array_equal(pna.sweep(), 2)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Fault("SING", reply=b""), "timeout"),
        (Fault("SING", drop=True), "closed the connection"),
        (Fault("SING", reply=b"\xff\xfe\n"), "unexpected reply"),
        (Fault("SING", reply=b"x" * 70000), "has no end"),
        (Fault("SING", reply=b'+1;-213,"Init ignored"\n'), "-213.*Init ignored"),
        (Fault("DATA?", drop=True), "closed the connection"),
        (Fault("DATA?", cut=30), "short data block"),
        (Fault("DATA?", cut=30, drop=True), "short data block"),
        (Fault("DATA?", reply=b"1.0,2.0\n"), "malformed data block"),
        (Fault("DATA?", reply=b"#280" + bytes(81)), "no newline"),
        (Fault("DATA?", reply=b"#216" + bytes(16) + b"\n"), "16 bytes, not 80"),
    ],
)
def test_a_fault_is_named_and_then_recovered_from(open_pna, analyser, cable, fault, cause):
    pna = ready(open_pna(timeout=0.5))
    analyser.faults.append(fault)
    with pytest.raises(InstrumentError, match=f"{analyser.address}.*{cause}"):
        pna.sweep()
    pna.make_safe()
    assert not analyser.rf
    pna.rf_on()
    assert_array_equal(pna.sweep(), cable(BAND))


@pytest.mark.parametrize("value", [np.nan, np.inf, 9.91e37])
def test_data_must_be_finite(open_pna, analyser, value):
    analyser.response = lambda f: np.where(f == f[2], value, 1)
    with pytest.raises(InstrumentError, match="1 of 10 values are not finite"):
        ready(open_pna()).sweep()


def test_a_response_that_raises_is_reported(open_pna, analyser):
    analyser.response = lambda f: 1 / 0
    with pytest.raises(InstrumentError, match="ZeroDivisionError"):
        ready(open_pna()).sweep()


def test_the_timeout_allows_for_the_sweep_time(open_pna, analyser, cable):
    pna = ready(open_pna(timeout=0.5, if_bandwidth=1))
    analyser.faults.append(Fault("SING", delay=0.7))
    assert_array_equal(pna.sweep(), cable(BAND))


def test_rf_goes_off_while_a_sweep_is_stuck(open_pna, analyser, stack):
    release = threading.Event()
    stack.callback(release.set)
    analyser.response = lambda f: release.wait() * f
    pna = ready(open_pna(timeout=0.5))
    with pytest.raises(InstrumentError, match="timeout"):
        pna.sweep()
    pna.make_safe()
    assert not analyser.rf


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
@pytest.mark.parametrize("fault", [Fault("SING", delay=60), Fault("DATA?", cut=30)])
def test_rf_goes_off_after_an_interrupt(open_pna, analyser, stack, fault):
    pna = ready(open_pna(timeout=30))
    analyser.faults.append(fault)
    stack.callback(
        signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, signal.default_int_handler)
    )
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        pna.sweep()
    analyser.received.clear()
    pna.make_safe()
    assert not analyser.rf
    assert "*IDN?" in analyser.received


def test_rf_goes_off_when_the_connection_died_unseen(open_pna, stack):
    emulator = PnaEmulator(VnaSettings())
    with emulator.serve() as address:
        pna = ready(open_pna(address=address))
    stack.enter_context(emulator.serve(int(address.split("::")[2])))
    pna.make_safe()
    assert not emulator.rf


def test_rf_that_stays_on_is_reported(open_pna, analyser):
    pna = open_pna()
    analyser.faults += [Fault("OUTP?", reply=b"1\n")] * 2
    with pytest.raises(InstrumentError, match="RF is still on"):
        pna.make_safe()


def test_a_failed_opening_leaves_rf_off_and_no_connection(analyser):
    import pyvisa

    manager = pyvisa.ResourceManager()
    analyser.limits["power"] = (0, 5)
    with pytest.raises(InstrumentError, match="power") as _keeps_the_driver_alive:
        Pna(VnaSettings(address=analyser.address))
    assert not analyser.rf
    port = analyser.address.split("::")[2]
    assert not [r for r in manager.list_opened_resources() if port in r.resource_name]
