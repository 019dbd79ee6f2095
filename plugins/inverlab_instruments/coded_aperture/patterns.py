"""A pattern in hex: each state's bits, highest first, in reading order from the top left."""

import numpy as np

from inverlab.arrays import Ints


def encode(states: Ints, bits: int) -> str:
    """Zeros fill the last byte."""
    return np.packbits(states.reshape(-1, 1) >> np.arange(bits)[::-1] & 1).tobytes().hex().upper()


def decode(digits: str, shape: tuple[int, ...], bits: int) -> Ints:
    """Raises ValueError unless the digits are one whole pattern."""
    count, data = shape[0] * shape[1] * bits, bytes.fromhex(digits)
    if len(digits) != 2 * len(data) or len(data) != -(-count // 8):
        raise ValueError(digits)
    flat = np.unpackbits(np.frombuffer(data, np.uint8), count=count).astype(int)
    return flat.reshape(*shape, bits) @ (1 << np.arange(bits)[::-1])
