"""The wire protocol of a Keysight PNA with one channel."""

import asyncio
from collections.abc import Callable
from functools import partial

import numpy as np

from inverlab.arrays import Complex, Floats
from inverlab_instruments.emulation import ScpiEmulator, ScpiError
from inverlab_instruments.emulation.instrument import Handler
from inverlab_instruments.emulation.parser import boolean, choice, number
from inverlab_instruments.keysight_pna.traces import Traces, interleaved
from inverlab_instruments.vna import VnaSettings

NOISE_FLOOR = 1e-9

# name: header, value at power-on, lowest, highest. The band is that of a PNA with extenders.
_NUMBERS: dict[str, tuple[str, float, float, float]] = {
    "start": ("SENSe:FREQuency:STARt", 10e6, 900, 1.1e12),
    "stop": ("SENSe:FREQuency:STOP", 26.5e9, 900, 1.1e12),
    "cw": ("SENSe:FREQuency:CW", 1e9, 900, 1.1e12),
    "points": ("SENSe:SWEep:POINts", 201, 1, 100001),
    "bandwidth": ("SENSe:BWIDth[:RESolution]", 100e3, 1, 15e6),
    "power": ("SOURce:POWer#[:LEVel][:IMMediate][:AMPLitude]", 0, -90, 20),
    "time": ("SENSe:SWEep:TIME", 0, 0, 86400),
    "averages": ("SENSe:AVERage:COUNt", 1, 1, 65536),
    "groups": ("SENSe:SWEep:GROups:COUNt", 1, 1, 2e6),
}
_COUNTS = ("points", "averages", "groups")

# name: header, value at power-on, choices.
_WORDS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "type": ("SENSe:SWEep:TYPE", "LIN", ("LINear", "LOGarithmic", "CW")),
    "trigger": ("TRIGger[:SEQuence]:SOURce", "IMM", ("IMMediate", "EXTernal", "MANual")),
    "averaging": ("SENSe:AVERage:MODE", "SWE", ("SWEep", "POINt")),
    "order": ("FORMat:BORDer", "NORM", ("NORMal", "SWAPped")),
    "snp": ("MMEMory:STORe:TRACe:FORMat:SNP", "RI", ("RI",)),
}


class PnaEmulator(ScpiEmulator):
    """The rig's parameter, and its reciprocal, read `response`. Others read the noise floor."""

    def __init__(self, settings: VnaSettings) -> None:
        self.response: Callable[[Floats], Complex] = lambda f: np.ones(f.size, complex)
        """What is on the ports. Called once for each sweep with RF on, from a worker thread."""
        self.sweeps = 0
        self.limits = {name: (low, high) for name, (_, _, low, high) in _NUMBERS.items()}
        """Where each numeric setting is clamped."""
        self._parameter = settings.parameter
        self._noise = np.random.default_rng(0)
        self._traces = Traces(self._parameter)
        self._sweeping: asyncio.Task[None] | None = None
        self._preset()
        super().__init__("Keysight Technologies,N5227B", self._commands())

    def _preset(self) -> None:
        self._abort()
        self.rf = True
        self._mode = "CONT"
        self._averaging = False
        self._format = "ASC,+0"
        self._numbers = {name: value for name, (_, value, _, _) in _NUMBERS.items()}
        self._words = {name: value for name, (_, value, _) in _WORDS.items()}
        self._traces.preset(self._parameter)
        self._latest: Complex = np.zeros(0, complex)

    def _commands(self) -> dict[str, Handler]:
        commands: dict[str, Handler] = {
            "*RST": self._preset,
            "*OPC?": self._operation_complete,
            "*WAI": self._wait,
            "*OPT?": lambda: '"0"',
            "OUTPut[:STATe]": lambda state: setattr(self, "rf", boolean(state)),
            "OUTPut[:STATe]?": lambda: str(int(self.rf)),
            "SENSe:SWEep:MODE": self._set_mode,
            "SENSe:SWEep:MODE?": lambda: self._mode,
            "CALCulate:DATA?": self._data,
            "CALCulate:DATA:SNP:PORTs?": self._snp,
            "CALCulate:X[:VALues]?": lambda: self._encoded(self._frequencies()),
            "SENSe:X[:VALues]?": lambda: self._encoded(self._frequencies()),
            "FORMat[:DATA]": self._set_format,
            "FORMat[:DATA]?": lambda: self._format,
            "SENSe:FREQuency:CENTer": lambda text: self._set_band(self._hertz(text), self._span()),
            "SENSe:FREQuency:CENTer?": lambda: f"{self._centre():+.14E}",
            "SENSe:FREQuency:SPAN": lambda t: self._set_band(self._centre(), number(t, 0, 1e13)),
            "SENSe:FREQuency:SPAN?": lambda: f"{self._span():+.14E}",
            "SENSe:BANDwidth[:RESolution]": partial(self._set_number, "bandwidth"),
            "SENSe:BANDwidth[:RESolution]?": partial(self._number, "bandwidth"),
            "SENSe:AVERage[:STATe]": lambda state: setattr(self, "_averaging", boolean(state)),
            "SENSe:AVERage[:STATe]?": lambda: str(int(self._averaging)),
            "SENSe:AVERage:CLEar": lambda: None,
            "SYSTem:ACTive:CHANnel?": lambda: "+1",
            "SYSTem:CHANnels:CATalog?": lambda: '"1"',
            "SYSTem:CAPability:HARDware:PORTs:COUNt?": lambda: "+4",
        }
        for name, (header, *_) in _NUMBERS.items():
            commands[header] = partial(self._set_number, name)
            commands[f"{header}?"] = partial(self._number, name)
        for name, (header, *_) in _WORDS.items():
            commands[header] = partial(self._set_word, name)
            commands[f"{header}?"] = partial(self._word, name)
        return commands | self._traces.handlers()

    def _number(self, name: str) -> str:
        value = self._numbers[name]
        if name == "time":
            value = max(value, self._numbers["points"] / self._numbers["bandwidth"])
        return f"{value:+.0f}" if name in _COUNTS else f"{value:+.14E}"

    def _set_number(self, name: str, text: str) -> None:
        value = number(text, *self.limits[name])
        self._numbers[name] = round(value) if name in _COUNTS else value
        if name in ("start", "stop") and self._span() < 0:
            self._numbers.update(start=value, stop=value)

    def _word(self, name: str) -> str:
        return self._words[name]

    def _set_word(self, name: str, text: str) -> None:
        self._words[name] = choice(text, *_WORDS[name][2])

    def _hertz(self, text: str) -> float:
        return number(text, self.limits["start"][0], self.limits["stop"][1])

    def _centre(self) -> float:
        return (self._numbers["start"] + self._numbers["stop"]) / 2

    def _span(self) -> float:
        return self._numbers["stop"] - self._numbers["start"]

    def _set_band(self, centre: float, span: float) -> None:
        half = min(span / 2, centre - self.limits["start"][0], self.limits["stop"][1] - centre)
        self._numbers.update(start=centre - half, stop=centre + half)

    def _set_format(self, kind: str, bits: str = "0") -> None:
        ascii_ = choice(kind, "ASCii", "REAL") == "ASC"
        self._format = "ASC,+0" if ascii_ else f"REAL,+{choice(bits.lstrip('+'), '32', '64')}"

    def _frequencies(self) -> Floats:
        start, stop, points = (self._numbers[name] for name in ("start", "stop", "points"))
        if self._words["type"] == "CW":
            return np.full(int(points), self._numbers["cw"], float)
        spaced = np.geomspace if self._words["type"] == "LOG" else np.linspace
        return spaced(start, stop, int(points))

    def _set_mode(self, text: str) -> None:
        self._mode = choice(text, "HOLD", "CONTinuous", "GROups", "SINGle")
        self._abort()
        if self._mode in ("SING", "GRO") and self._words["trigger"] == "IMM":
            count = int(self._numbers["groups"]) if self._mode == "GRO" else 1
            # Overlapped, as on the instrument: data read without waiting are the last sweep's.
            self._sweeping = asyncio.create_task(self._sweep_then_hold(count))

    def _abort(self) -> None:
        if self._sweeping is not None:
            self._sweeping.cancel()

    async def _wait(self) -> None:
        if self._sweeping is not None and not self._sweeping.done():
            await asyncio.wait([self._sweeping])

    async def _operation_complete(self) -> str:
        await self._wait()
        return "+1"

    async def _sweep_then_hold(self, count: int) -> None:
        frequencies = self._frequencies()
        total = np.zeros(frequencies.size, complex)
        for _ in range(count):
            latest = await self._sweep(frequencies)
            total += latest
        self._latest = np.asarray(total / count, complex) if self._averaging else latest
        self._mode = "HOLD"

    async def _sweep(self, frequencies: Floats) -> Complex:
        self.sweeps += 1
        if not self.rf:
            await asyncio.sleep(0)
            return self._floor(frequencies.size)
        try:
            # Off the event loop, so that RF can be turned off during a slow response.
            values = await asyncio.to_thread(self.response, frequencies)
            return np.array(values, complex).reshape(frequencies.size)
        except Exception as error:
            self.queue_error(ScpiError(-300, f"The emulated response failed: {error!r}"))
            return np.full(frequencies.size, np.nan, complex)

    def _floor(self, points: int) -> Complex:
        return NOISE_FLOOR * self._noise.standard_normal(2 * points).view(complex)

    async def _refresh(self) -> None:
        if self._mode == "CONT" and self._words["trigger"] == "IMM":
            self._latest = await self._sweep(self._frequencies())

    def _measured(self, parameter: str) -> Complex:
        points = int(self._numbers["points"])
        wired = self._parameter in (parameter, f"S{parameter[:0:-1]}")
        return self._latest if wired and self._latest.size == points else self._floor(points)

    async def _data(self, kind: str) -> bytes:
        raw = choice(kind, "SDATA", "FDATA") == "SDATA"
        trace = self._traces.selected
        await self._refresh()
        values = self._measured(trace.parameter)
        return self._encoded(
            interleaved(values) if raw else trace.formatted(values, self._frequencies())
        )

    async def _snp(self, text: str) -> bytes:
        ports = [choice(port.strip(), "1", "2", "3", "4") for port in text.split(",")[:4]]
        await self._refresh()
        rows = [self._frequencies()]
        for values in (self._measured(f"S{a}{b}") for a in ports for b in ports):
            rows += [values.real, values.imag]
        return self._encoded(np.concatenate(rows))

    def _encoded(self, values: Floats) -> bytes:
        if self._format.startswith("ASC"):
            return ",".join(f"{value:+.11E}" for value in values).encode()
        order = "<" if self._words["order"] == "SWAP" else ">"
        data = values.astype(f"{order}f{int(self._format[-2:]) // 8}").tobytes()
        return f"#{len(str(len(data)))}{len(data)}".encode() + data
