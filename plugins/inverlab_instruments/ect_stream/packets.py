"""The packet: 55 AA, three spare bytes, a count N, N little-endian uint32, a 16-bit sum.

The sum, also little-endian, is of all the bytes before it. A value is 8 (raw - 2²³) / 2²³ pF.
"""

from dataclasses import dataclass

import numpy as np

from inverlab.arrays import Array, Bools, Floats, Ints
from inverlab_instruments.daq import PICOFARAD

_START = (0x55, 0xAA)
_HEAD = 6
_AFTER = 3
"""Bytes after a packet that show whether it has slipped."""
_ZERO = 2**23
_STEP = 8 * PICOFARAD / _ZERO
_RANGE_ENDS = (0, 2**24 - 1, 2**32 - 1)


def packet_size(count: int | Array) -> int | Array:
    return _HEAD + 4 * count + 2


def encode(frames: Floats) -> bytes:
    """One packet for each row of farads."""
    raw = np.clip(np.round(frames / _STEP) + _ZERO, 0, _RANGE_ENDS[-1]).astype("<u4")
    head = np.tile(np.array([*_START, 0, 0, 0, frames.shape[1]], np.uint8), (len(frames), 1))
    body = np.hstack([head, raw.view(np.uint8)])
    sums = body.sum(axis=1, dtype=np.uint16, keepdims=True).astype("<u2")
    return np.hstack([body, sums.view(np.uint8)]).tobytes()


@dataclass(frozen=True)
class Decoded:
    """Sound packets, and the damage just before each."""

    values: Floats
    ends: Ints
    """How many bytes of the stream had come when each was whole."""
    skipped: Ints
    rejected: Ints
    clipped: Ints


class Decoder:
    """Finds packets of `count` values in a stream of bytes, however it is cut up or damaged."""

    def __init__(self, count: int) -> None:
        self.count, self.size = count, int(packet_size(count))
        self._held = b""
        self._passed = 0
        """Bytes of the stream before those held."""
        self._end = 0
        """Of the last sound packet."""
        self._starts = 0
        """Packets that were seen to begin since then, among the bytes passed."""

    def feed(self, data: bytes, last: bool = False) -> Decoded:
        """The packets that `data` completes. Each waits for the next to begin, unless `last`."""
        stream = np.frombuffer(self._held + data + bytes(_AFTER * last), np.uint8)
        starts = _starts(stream)
        # Packets that begin before this can be judged now.
        reach = max(len(stream) - self.size - _AFTER + 1, 0)
        found = starts[starts < reach]
        found = found[stream[found + _HEAD - 1] == self.count]
        rows = _rows(stream, found, self.size + _AFTER)
        sound = _sum_holds(rows[:, : self.size]) & ~_slipped(rows[:, self.size - 1 :])
        found, rows = found[sound], rows[sound]
        apart = np.diff(found, prepend=-self.size) >= self.size
        found, rows = found[apart], rows[apart]

        gaps = np.append(self._end - self._passed, found + self.size)
        skipped, ends = found - gaps[:-1], self._passed + found + self.size
        rejected = np.searchsorted(starts, found) - np.searchsorted(starts, gaps[:-1])
        if found.size:
            rejected[0] += self._starts
            # Joining the stream in the middle of a packet is no damage.
            if not self._end and skipped[0] < self.size - bool(rejected[0]):
                skipped[0] = rejected[0] = 0
            self._end, self._starts = int(ends[-1]), 0
        used = max(reach, int(gaps[-1]))
        self._starts += int(np.count_nonzero((starts >= gaps[-1]) & (starts < used)))
        self._held, self._passed = stream[used:].tobytes(), self._passed + used
        raw = np.ascontiguousarray(rows[:, _HEAD : self.size - 2]).view("<u4")
        clipped = sum(np.count_nonzero(raw == end, axis=1) for end in _RANGE_ENDS)
        values = (raw - float(_ZERO)) * _STEP
        return Decoded(values, ends, skipped, rejected, np.asarray(clipped))


def count_in(data: bytes) -> int | None:
    """The number of values in the first packet whose sum holds, if there is one."""
    stream = np.frombuffer(data, np.uint8)
    for start in _starts(stream[: 1 - _HEAD]).tolist():
        size = packet_size(count := data[start + _HEAD - 1])
        if start + size <= len(data) and _sum_holds(stream[None, start : start + size])[0]:
            return count
    return None


def _starts(stream: Array) -> Ints:
    at = np.flatnonzero(stream[:-1] == _START[0])
    return at[stream[at + 1] == _START[1]]


def _rows(stream: Array, starts: Ints, size: int) -> Array:
    if not starts.size:
        return np.empty((0, size), np.uint8)
    return np.lib.stride_tricks.sliding_window_view(stream, size)[starts]


def _sum_holds(packets: Array) -> Bools:
    sums = packets[:, :-2].sum(axis=1, dtype=np.uint16)
    return sums == packets[:, -2] + 256 * packets[:, -1].astype(int)


def _slipped(tails: Array) -> Bools:
    """Whether the next packet begins a byte early or late, given this one's last and three more.

    A byte was then dropped or doubled, and the sum may hold by chance.
    """
    begins = (tails[:, :-1] == _START[0]) & (tails[:, 1:] == _START[1])
    return begins[:, 0] | begins[:, 2]
