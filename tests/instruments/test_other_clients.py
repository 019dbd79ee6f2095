"""Clients written for the real PNA read the right trace from its emulator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

BAND = np.linspace(2e9, 6e9, 11)


@pytest.fixture
def scikit_rf(analyser):
    import skrf
    from skrf.vi.vna.keysight import PNA

    pna = PNA(analyser.address)
    pna.timeout = 10_000
    pna.ch1.frequency = skrf.Frequency(2, 6, 11, "GHz")
    yield pna
    pna._resource.close()


@pytest.fixture
def qcodes(analyser):
    from qcodes.instrument_drivers.Keysight.N52xx import KeysightPNABase

    pna = KeysightPNABase("pna", analyser.address, 1e7, 5e11, -90, 13, 4, visalib="@py")
    pna.start(2e9)
    pna.stop(6e9)
    pna.points(11)
    yield pna
    pna.close()


def test_scikit_rf_reads_traces(scikit_rf, cable):
    channel = scikit_rf.ch1
    channel.if_bandwidth = "1 kHz"
    assert (channel.if_bandwidth, channel.freq_center, channel.freq_span) == (1e3, 4e9, 4e9)
    channel.create_measurement("mine", "S21")
    for network in channel.get_active_trace(), channel.get_measurement("mine"):
        assert_allclose(network.f, BAND)
        assert_allclose(network.s[:, 0, 0], cable(BAND))
    assert_allclose(channel.get_sdata(2, 1).s[:, 0, 0], cable(BAND))
    scikit_rf.check_errors()


def test_scikit_rf_reads_an_averaged_two_port(scikit_rf, cable):
    scikit_rf.ch1.averaging_on = True
    scikit_rf.ch1.averaging_count = 3
    s = scikit_rf.ch1.get_snp_network((1, 2)).s
    assert_allclose(s, cable(BAND)[:, None, None] * [[0, 1], [1, 0]], atol=1e-7)
    scikit_rf.check_errors()


def test_qcodes_reads_every_format(qcodes, cable):
    qcodes.power(-5)
    qcodes.if_bandwidth(300)
    qcodes.trace("S21")
    assert (qcodes.power(), qcodes.if_bandwidth(), qcodes.trace()) == (-5, 300, "S21")
    s = cable(BAND)
    assert_allclose(qcodes.frequency_axis(), BAND)
    assert_allclose(qcodes.polar(), s, rtol=1e-6)
    qcodes.auto_sweep(False)
    qcodes.run_sweep()
    for name, expected in {
        "magnitude": 20 * np.log10(abs(s)),
        "linear_magnitude": abs(s),
        "phase": np.angle(s, deg=True),
        "unwrapped_phase": np.degrees(np.unwrap(np.angle(s))),
        "real": s.real,
        "imaginary": s.imag,
    }.items():
        assert_allclose(qcodes.parameters[name](), expected, rtol=1e-6, err_msg=name)
    assert qcodes.ask("SYST:ERR?").startswith("+0")


def test_qcodes_adds_a_trace_and_averages(qcodes, analyser):
    analyser.response = lambda f: np.full(f.size, analyser.sweeps)
    trace = qcodes.add_trace()
    trace.trace("S21")
    qcodes.averages_on()
    qcodes.averages(3)
    qcodes.auto_sweep(False)
    trace.run_sweep()
    assert_allclose(trace.real(), 2)
    assert qcodes.ask("SYST:ERR?").startswith("+0")
