import io
import socket
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inverlab.errors import InstrumentError
from inverlab_instruments.emulation import Fault
from inverlab_instruments.scpi import ReplyError, read_block

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
doubles = st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=20)


def block(values, digits=3, end=b"\n"):
    data = np.array(values, "<f8").tobytes()
    return f"#{digits}{len(data):0{digits}d}".encode() + data + end


@seeded
@given(doubles, st.integers(3, 9), st.sampled_from([b"\n", b"\r\n"]))
def test_a_block_is_read_exactly_and_no_further(values, digits, end):
    stream = io.BytesIO(block(values, digits, end) + b"next")
    assert read_block(stream.read, len(values)).tolist() == values
    assert stream.read() == b"next"


@seeded
@given(doubles, st.data())
def test_a_block_cut_anywhere_is_refused(values, data):
    whole = block(values)
    cut = whole[: data.draw(st.integers(0, len(whole) - 1))]
    with pytest.raises(ReplyError):
        read_block(io.BytesIO(cut).read, len(values))


@seeded
@given(st.binary(max_size=5).filter(lambda head: not head.startswith((b"#216", b"#3016"))))
def test_a_block_with_any_other_header_is_refused(head):
    with pytest.raises(ReplyError):
        read_block(io.BytesIO(head + bytes(16) + b"\n").read, 2)


def test_a_dead_port_is_refused_without_waiting(open_pna):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"TCPIP::127.0.0.1::{reserved.getsockname()[1]}::SOCKET"
        with pytest.raises(InstrumentError, match=f"{address}: connection refused"):
            open_pna(address=address, timeout="1 h")


@pytest.mark.parametrize(
    "address",
    ["not an address", "TCPIP::127.0.0.1::port::SOCKET", "TCPIP::127.0.0.1::99999::SOCKET"],
)
def test_a_malformed_address_is_named(open_pna, address):
    with pytest.raises(InstrumentError, match=f"{address}: malformed address"):
        open_pna(address=address)


def test_no_address_is_assumed(open_pna):
    with pytest.raises(InstrumentError, match="no address"):
        open_pna(address=None)


def test_swapped_addresses_get_only_the_identity_query(open_pna, open_switch, analyser, mainframe):
    switch = mainframe()
    with pytest.raises(InstrumentError, match=r"wrong instrument.*34980A"):
        open_pna(address=switch.address)
    with pytest.raises(InstrumentError, match=r"wrong instrument.*N5227B"):
        open_switch(analyser)
    assert [*switch.received, *analyser.received] == ["*IDN?", "*IDN?"]


def test_identities_are_compared_case_blind(open_pna, analyser):
    analyser.identity = "AGILENT TECHNOLOGIES,E8362C,MY1,A.09"
    assert open_pna().identity == analyser.identity


def test_another_instrument_at_the_address_is_noticed_on_reopening(open_pna, analyser):
    pna = open_pna()
    analyser.identity = "Keysight Technologies,N5222B,MY2,A.13"
    analyser.faults.append(Fault("OUTP 1", drop=True))
    with pytest.raises(InstrumentError, match="closed"):
        pna.rf_on()
    with pytest.raises(InstrumentError, match="has changed"):
        pna.rf_on()


def test_importing_a_driver_does_not_load_pyvisa():
    code = "import sys, inverlab_instruments.keysight_pna.driver; sys.exit('pyvisa' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
