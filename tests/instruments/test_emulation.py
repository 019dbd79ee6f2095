import socket
import threading
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from inverlab.errors import InverlabError
from inverlab_instruments.emulation import Fault, ScpiError
from inverlab_instruments.emulation.instrument import ERROR_QUEUE_DEPTH
from inverlab_instruments.emulation.parser import Command, header_pattern, parse
from inverlab_instruments.emulation.server import LONGEST_LINE
from inverlab_instruments.keysight_pna.emulator import PnaEmulator
from inverlab_instruments.vna import VnaSettings

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
scraps = st.text("SENFRQsen*?:;,'\"()@ \t\r019.-+é", max_size=20)


def spellings(*words):
    return st.sampled_from(words).flatmap(
        lambda word: st.tuples(*(st.sampled_from([c, c.lower()]) for c in word)).map("".join)
    )


@seeded
@given(
    st.sampled_from(["", ":", " "]),
    spellings("SENS", "SENSE", "SENS1", "SENSE1"),
    spellings("BWID", "BWIDTH", "BWID:RES", "BWIDTH:RESOLUTION"),
    st.sampled_from(["", "\r", ";"]),
)
def test_every_spelling_of_a_header_matches(start, first, rest, end):
    (command,) = parse(f"{start}{first}:{rest}?{end}")
    assert header_pattern("SENSe:BWIDth[:RESolution]?").fullmatch(command.header)


@pytest.mark.parametrize("header", [":SEN:BWID?", ":SENS:BWIDT?", ":SENS2:BWID?", ":SENS:BWID"])
def test_near_misses_do_not_match(header):
    assert not header_pattern("SENSe:BWIDth[:RESolution]?").fullmatch(header)


def test_paths_are_relative_after_a_semicolon():
    headers = [command.header for command in parse("SENS:FREQ:STAR 1;*CLS;STOP 2;:OUTP?")]
    assert headers == [":SENS:FREQ:STAR", "*CLS", ":SENS:FREQ:STOP", ":OUTP?"]


@seeded
@given(scraps, st.sampled_from("'\""))
def test_quotes_protect_any_text(text, quote):
    quoted = quote + text.replace(quote, 2 * quote) + quote
    commands = list(parse(f"A {quoted}, (@1,2);B"))
    assert commands == [Command(":A", (text, "(@1,2)")), Command(":B", ())]


@seeded
@given(scraps)
def test_any_text_parses_or_is_a_scpi_error(text):
    with suppress(ScpiError):
        assert all(command.header[0] in ":*" for command in parse(text))


@pytest.fixture
def both(analyser, mainframe, terminal):
    return terminal(analyser), terminal(mainframe())


@seeded
@given(
    st.sampled_from(
        ["SENS:SWE:POIN", "FORM", "CALC:PAR:EXT", "ROUT:CLOS", "OUTP", "SENS:FREQ:SPAN"]
    ),
    scraps | st.sampled_from(["1e999", "nan", "MAX", "(@1101:9999)", "REAL,7"]),
)
def test_bad_arguments_leave_an_emulator_answering(both, header, arguments):
    for ask in both:
        reply = ask(f"{header} {arguments.replace('?', '')}\n*IDN?")
        assert "Technologies" in reply


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("NO:SUCH?", -113),
        ("SENS:SWE:POIN", -109),
        ("OUTP 1,1", -108),
        ("OUTP MAYBE", -224),
        ("CALC:PAR:SEL 'open", -102),
        pytest.param("*IDN?" + " " * 3 * LONGEST_LINE, -363, id="overlong"),
    ],
)
def test_a_bad_line_gets_no_reply_and_queues_one_error(analyser, terminal, line, code):
    ask = terminal(analyser)
    assert ask(f"{line}\r\nSYST:ERR?\r").startswith(f"{code},")
    assert ask("SYST:ERR?") == '+0,"No error"'


def test_the_error_queue_is_bounded(analyser, terminal):
    ask = terminal(analyser)
    assert int(ask("BAD\n" * 100 + "SYST:ERR:COUN?")) == ERROR_QUEUE_DEPTH
    assert [ask("SYST:ERR?") for _ in range(ERROR_QUEUE_DEPTH)][-1].startswith("-350")


def test_a_data_query_sweeps_only_in_continuous_mode(analyser, terminal):
    ask = terminal(analyser)
    ask("CALC:DATA? SDATA")
    assert analyser.sweeps == 1
    ask("SENS:SWE:MODE HOLD;:CALC:DATA? SDATA")
    assert analyser.sweeps == 1


def test_data_read_without_waiting_are_stale(analyser, terminal):
    analyser.response = lambda f: [analyser.sweeps]
    ask = terminal(analyser)
    ask("SENS:SWE:POIN 1;MODE SING;*OPC?")
    assert ask("SENS:SWE:MODE SING;:CALC:DATA? SDATA").startswith("+1.0")
    assert ask("*WAI;:CALC:DATA? SDATA").startswith("+2.0")


def test_the_response_is_not_called_with_rf_off(analyser, terminal):
    calls = []
    analyser.response = calls.append
    terminal(analyser)("OUTP OFF;:SENS:SWE:MODE SING;*OPC?")
    assert (analyser.sweeps, calls) == (1, [])


def test_clients_share_one_instrument(analyser, terminal):
    first, second = terminal(analyser), terminal(analyser)
    first("sense:frequency:start 2.5 GHz;*OPC?")
    assert float(second("SENS1:FREQ:STAR?")) == 2.5e9


def test_a_taken_port_is_a_clear_error(analyser):
    port = int(analyser.address.split("::")[2])
    with pytest.raises(InverlabError, match=f"port {port}"), analyser.serve(port):
        pass


def test_shutdown_waits_for_no_client(stack):
    emulator = PnaEmulator(VnaSettings())
    entered, release = threading.Event(), threading.Event()
    stack.callback(release.set)
    emulator.response = lambda f: entered.set() or release.wait() * f
    emulator.faults.append(Fault("SING", delay=3600))
    with emulator.serve() as address:
        port = int(address.split("::")[2])
        client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=20))
        client.sendall(b"SENS:SWE:MODE SING;*IDN?\n")
        assert entered.wait(20)
    assert client.recv(1) == b""
