"""How a 34980A numbers its channels: a slot digit, then three digits within the module."""

SLOTS = range(1, 9)
RELAY_CHANNELS = frozenset(1000 * slot + number for slot in SLOTS for number in range(1, 1000))
RF_CHANNELS = frozenset(
    1000 * slot + 100 * bank + number
    for slot in SLOTS
    for bank in range(1, 5)
    for number in range(1, 5)
)
"""An RF multiplexer has four banks of four: 101 to 104, up to 401 to 404."""

CHANNELS = {"rf": RF_CHANNELS, "relay": RELAY_CHANNELS}


def slot_of(channel: int) -> int:
    return channel // 1000


def bank_of(channel: int) -> int:
    """The slot and bank digits, so banks of different slots differ."""
    return channel // 100
