import os
import socket
import struct
import threading
import time
from contextlib import closing, contextmanager
from itertools import count, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inverlab import BusyError, InstrumentError
from inverlab_instruments.daq import DaqSettings
from inverlab_instruments.ect_ascii.driver import AsciiBoard, parse
from inverlab_instruments.ect_ascii.emulator import AsciiBoardEmulator
from inverlab_instruments.ect_stream.driver import StreamBoard
from inverlab_instruments.ect_stream.emulator import StreamBoardEmulator
from inverlab_instruments.ect_stream.packets import Decoder, encode
from inverlab_instruments.emulation import Fault

BOARDS = [(StreamBoard, StreamBoardEmulator), (AsciiBoard, AsciiBoardEmulator)]


def packet(raw):
    body = b"\x55\xaa\x01\x02\x03" + struct.pack(f"<B{len(raw)}I", len(raw), *raw)
    return body + struct.pack("<H", sum(body) % 65536)


def decoded(stream, values, cuts=()):
    """The raw counts, skipped bytes and rejected packets, with the stream fed in pieces."""
    decoder, edges = Decoder(values), [0, *sorted(cuts), len(stream)]
    pieces = [stream[a:b] for a, b in pairwise(edges)]
    parts = [*map(decoder.feed, pieces), decoder.feed(b"", last=True)]
    farads, skipped, rejected = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("values", "skipped", "rejected")
    )
    raw = np.round(farads / 8e-12 * 2**23 + 2**23).astype(int)
    return raw.tolist(), skipped.tolist(), rejected.tolist()


def test_a_packet_is_read_and_written_as_documented():
    found = Decoder(4).feed(packet([2**23, 2**23 + 2**20, 0, 2**24 - 1]), last=True)
    np.testing.assert_allclose(found.values, [[0, 1e-12, -8e-12, 8e-12]], rtol=1e-6)
    assert found.clipped.tolist() == [2]
    assert encode(found.values)[5:-2] == packet([2**23, 2**23 + 2**20, 0, 2**24 - 1])[5:-2]


# Bytes of a header, and zeros, make chance sums and false starts likely.
AWKWARD = st.lists(st.sampled_from([0, 0x55, 0xAA, 3, 0xFF, 1]), min_size=4, max_size=4)
FRAME = st.lists(AWKWARD.map(lambda b: int.from_bytes(bytes(b))), min_size=3, max_size=3)


@given(st.lists(FRAME, min_size=5, max_size=5), st.integers(1, 255), st.lists(st.integers(0, 99)))
def test_no_dropped_doubled_or_damaged_byte_gives_a_wrong_frame(frames, flip, cuts):
    stream = b"".join(map(packet, frames))
    assert decoded(stream, 3, cuts) == (frames, [0] * 5, [0] * 5)
    for at in range(40, 60):
        for middle in b"", stream[at : at + 1] * 2, bytes([stream[at] ^ flip]):
            found, skipped, _ = decoded(damaged := stream[:at] + middle + stream[at + 1 :], 3)
            assert found in (
                frames,
                frames[:2] + frames[3:],
                frames[:1] + frames[2:],
                frames[:1] + frames[3:],
            )
            assert 20 * len(found) + sum(skipped) == len(damaged)


def test_a_sum_that_holds_by_chance_after_a_dropped_byte_is_not_believed():
    candidates = (
        packet([0x55, filler] + [0xFFFFFFFF] * 20 + [0xFFFFFF] + [0] * 97)
        for filler in range(65536)
    )
    good, following = next(p for p in candidates if p.endswith(b"\x55\x55")), packet([7] * 120)
    slipped = good[:6] + good[7:]
    window = slipped + following[:1]
    assert sum(window[:-2]) == int.from_bytes(window[-2:], "little")
    assert len(decoded(good + slipped + following, 120)[0]) == 2


@given(st.binary(max_size=300), st.lists(st.integers(0, 400), max_size=6))
def test_garbage_is_skipped_and_counted_however_the_stream_is_cut(garbage, cuts):
    garbage = b"\0\0\0" + garbage
    stream = packet([1, 2, 3]) + garbage + packet([4, 5, 6]) + packet([7, 8, 9])
    found = decoded(stream, 3, cuts)
    assert found == decoded(stream, 3)
    assert found[:2] == ([[1, 2, 3], [4, 5, 6], [7, 8, 9]], [0, len(garbage), 0])


def test_joining_in_the_middle_of_a_packet_is_no_damage():
    assert decoded(packet([1, 2, 3])[7:] + packet([4, 5, 6]), 3) == ([[4, 5, 6]], [0], [0])


@given(st.lists(st.floats(-99, 999), min_size=3, max_size=3), st.sampled_from(["\n", "\r\n"]))
def test_a_line_of_picofarads_is_read_in_farads(values, end):
    line = "r" + ",".join(f"{value:010.5f}" for value in values) + end
    np.testing.assert_allclose(parse(line.encode(), 3), np.array(values) * 1e-12, atol=1e-17)


@given(st.binary(max_size=30))
def test_any_bytes_give_a_whole_finite_frame_or_a_value_error(middle):
    try:
        values = parse(b"r1," + middle + b"\n", 3)
    except ValueError:
        return
    assert values.shape == (3,)
    assert np.isfinite(values).all()


@contextmanager
def board(driver, kind, timeout=2.0):
    """A driver on an emulator whose frame n reads n fF on each of three pairs."""
    settings = DaqSettings(baud=100_000, timeout=timeout)
    emulator = kind(settings)
    emulator.source = lambda: (np.full((1, 3), n * 1e-15) for n in count(1))
    with emulator.serve() as address:
        settings = settings.model_copy(update={"address": address})
        with closing(driver(settings)) as connected:
            yield connected, emulator


def numbers(batches, wanted):
    seen = []
    while len(seen) < wanted:
        seen += np.round(next(batches).values[:, 0] * 1e15).tolist()
    return seen[:wanted]


@pytest.mark.parametrize("kinds", BOARDS)
def test_each_recording_starts_with_fresh_frames_and_skips_none(kinds):
    with board(*kinds) as (driver, _):
        for reference in True, False:
            assert numbers(driver.frames(3, reference), 20) == list(range(1, 21))
            time.sleep(0.05)


@pytest.mark.parametrize("kinds", BOARDS)
@pytest.mark.parametrize(
    ("fault", "cause"), [(Fault("", delay=5), "silent"), (Fault("", drop=True), "unplugged")]
)
def test_silence_and_a_pulled_cable_are_named(kinds, fault, cause):
    with board(*kinds, timeout=0.5) as (driver, emulator):
        batches = driver.frames(3, False)
        next(batches)
        emulator.faults.append(fault)
        with pytest.raises(InstrumentError, match=cause):
            numbers(batches, 10**6)
        assert numbers(driver.frames(3, False), 2) == [1, 2]


@pytest.mark.parametrize("kinds", BOARDS)
def test_a_board_with_other_electrodes_is_named(kinds):
    with board(*kinds) as (driver, _), pytest.raises(InstrumentError, match=r"3 values.* make 6"):
        next(driver.frames(6, False))


@pytest.mark.parametrize(
    "reply",
    [
        b"r1,2\n",
        b"r1,2,3,4\n",
        b"r1,,3\n",
        b"r1,nan,3\n",
        b"1,2,3\n",
        b"r1,2\n,3\n",
        b"r1,2,3",
        b"r1,2.3.4,5\n",
    ],
)
def test_a_malformed_line_is_rejected_and_counted(reply):
    with board(*BOARDS[1]) as (driver, emulator):
        emulator.faults.append(Fault("m1", reply=reply, piece=2))
        batch = next(driver.frames(3, False))
    np.testing.assert_allclose(batch.values, 2e-15)
    assert (batch.rejected[0], batch.skipped[0]) == (1, len(reply))


@pytest.mark.parametrize("driver", [StreamBoard, AsciiBoard])
def test_a_missing_silent_or_closed_port_is_named(driver, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"socket://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(InstrumentError, match="silent"):
            driver(DaqSettings(address=address, timeout=0.2))
    for dead in address, str(tmp_path / "ttyUSB0"):
        with pytest.raises(InstrumentError, match="cannot open"):
            driver(DaqSettings(address=dead))


def test_the_wrong_board_is_named():
    mismatched = board(AsciiBoard, StreamBoardEmulator, timeout=0.3)
    with pytest.raises(InstrumentError, match="wrong instrument"), mismatched:
        pass


def test_a_real_serial_port_is_held_alone_and_its_removal_is_named():
    import tty

    master, slave = os.openpty()
    tty.setraw(slave)
    os.set_blocking(master, False)
    unplugged = threading.Event()

    def stream():
        for n in count(1):
            os.write(master, encode(np.full((1, 3), n * 1e-15)))
            if unplugged.wait(0.01):
                break
        os.close(master)

    thread = threading.Thread(target=stream)
    thread.start()
    settings = DaqSettings(address=os.ttyname(slave))
    try:
        with closing(StreamBoard(settings)) as driver:
            batches = driver.frames(3, False)
            assert set(np.diff(numbers(batches, 10))) == {1}
            with pytest.raises(BusyError):
                StreamBoard(settings)
            unplugged.set()
            with pytest.raises(InstrumentError, match="unplugged"):
                numbers(batches, 10**6)
    finally:
        unplugged.set()
        thread.join()
        os.close(slave)
