import pytest

from inverlab.devices import EMULATED_PACE, EMULATOR_MARK
from inverlab.errors import InputError, InstrumentError
from inverlab_instruments.emulation import Fault
from inverlab_instruments.switch import SwitchSettings


def bank(emulator, digits):
    return {channel for channel in emulator.closed() if channel // 100 == digits}


def moves(emulator):
    firsts = (line.split(";")[0] for line in emulator.received)
    return [command for command in firsts if "?" not in command]


def test_a_multiplexer_has_settled_on_the_route_when_connect_returns(mainframe, open_switch):
    emulator = mainframe(settling=0.02)
    switch = open_switch(emulator, settling=0.02)
    assert EMULATOR_MARK in switch.identity
    assert bank(emulator, 11) == {1101}
    for a, b in [(1103, 8404), (1102, 8404), (1101, 8402)]:
        switch.connect([a, b])
        assert (bank(emulator, 11), bank(emulator, 84)) == ({a}, {b})


def test_relays_close_the_route_and_nothing_else(mainframe, open_switch, terminal):
    emulator = mainframe("relay")
    terminal(emulator)("ROUT:CLOS (@1102:1104,5017);*OPC?")
    switch = open_switch(emulator, module="relay")
    assert emulator.closed() == set()
    for route in [{1101, 2001}, {1101, 1102}, {3040}]:
        switch.connect(list(route))
        assert emulator.closed() == route
    switch.make_safe()
    assert emulator.closed() == set()


def test_a_multiplexer_left_elsewhere_is_moved_back(mainframe, open_switch, terminal):
    emulator = mainframe()
    terminal(emulator)("ROUT:CLOS (@1104);NONSENSE;*OPC?")
    open_switch(emulator).connect([1101])
    assert bank(emulator, 11) == {1101}


@pytest.mark.parametrize(
    ("module", "expected"),
    [("rf", ["ROUT:CLOS (@1203)"]), ("relay", ["ROUT:OPEN (@1202)", "ROUT:CLOS (@1203)"])],
)
def test_only_what_must_change_moves(mainframe, open_switch, module, expected):
    emulator = mainframe(module)
    switch = open_switch(emulator, module=module)
    switch.connect([1102, 1202])
    emulator.received.clear()
    switch.connect([1202, 1102])
    switch.connect([1102, 1203])
    assert moves(emulator) == expected


def test_a_missing_wait_is_visible(mainframe, open_switch):
    emulator = mainframe(settling=60)
    open_switch(emulator, settling=0).connect([1102])
    assert bank(emulator, 11) == {1101}


def test_relays_taken_for_a_multiplexer_are_noticed(mainframe, open_switch):
    with pytest.raises(InstrumentError, match='does not fit module = "rf"'):
        open_switch(mainframe("relay")).connect([1101])


def test_relays_left_like_a_multiplexer_are_noticed_on_moving(mainframe, open_switch, terminal):
    emulator = mainframe("relay")
    terminal(emulator)("ROUT:CLOS (@1101,1201,1301,1401);*OPC?")
    with pytest.raises(InstrumentError, match='does not fit module = "rf"'):
        open_switch(emulator).connect([1102])


def test_a_multiplexer_taken_for_relays_is_noticed(mainframe, open_switch):
    switch = open_switch(mainframe("rf"), module="relay")
    switch.connect([1102])
    with pytest.raises(InstrumentError, match='needs module = "rf"'):
        switch.connect([1202])
    with pytest.raises(InstrumentError, match='does not fit module = "relay"'):
        switch.connect([1101, 1102])


@pytest.mark.parametrize("module", ["rf", "relay"])
def test_a_route_moved_by_someone_else_is_noticed(mainframe, open_switch, terminal, module):
    emulator = mainframe(module)
    switch = open_switch(emulator, module=module)
    switch.connect([1102])
    terminal(emulator)("*RST;*OPC?")
    with pytest.raises(InstrumentError, match="nobody else"):
        switch.connect([1102])


@pytest.mark.parametrize("channels", [[1105], [1501], [9101], [101], [1101, 1102]])
def test_impossible_routes_are_refused(mainframe, open_switch, channels):
    with pytest.raises(InputError):
        open_switch(mainframe()).connect(channels)


@pytest.mark.parametrize("module", ["rf", "relay"])
def test_a_move_that_failed_is_not_trusted(mainframe, open_switch, module):
    emulator = mainframe(module)
    switch = open_switch(emulator, module=module)
    switch.connect([1102])
    emulator.faults.append(Fault("CLOS (@1103)", drop=True))
    with pytest.raises(InstrumentError, match="closed the connection"):
        switch.connect([1103])
    switch.connect([1102])
    assert bank(emulator, 11) == {1102}


def test_hurrying_scales_the_settling_time_only():
    settings = SwitchSettings(settling="50 ms")
    assert settings.hurried().plain() == settings.plain() | {"settling": 0.05 * EMULATED_PACE}
