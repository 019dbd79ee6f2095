"""The wire protocol of a Keysight PNA with one channel."""

import numpy as np

from inverlab_instruments.emulation.analyser import AnalyserEmulator, Numbers, Words, interleaved
from inverlab_instruments.emulation.instrument import Handler
from inverlab_instruments.emulation.parser import choice
from inverlab_instruments.emulation.traces import Traces
from inverlab_instruments.vna import VnaSettings

_NUMBERS: Numbers = {
    "time": ("SENSe:SWEep:TIME", 0, 0, 86400),
    "groups": ("SENSe:SWEep:GROups:COUNt", 1, 1, 2e6),
}
_WORDS: Words = {
    "trigger": ("TRIGger[:SEQuence]:SOURce", "IMM", ("IMMediate", "EXTernal", "MANual")),
    "averaging": ("SENSe:AVERage:MODE", "SWE", ("SWEep", "POINt")),
    "snp": ("MMEMory:STORe:TRACe:FORMat:SNP", "RI", ("RI",)),
}


class PnaEmulator(AnalyserEmulator):
    """A vector network analyser."""

    def __init__(self, settings: VnaSettings) -> None:
        # A PNA's first trace keeps this name whatever it is set to measure.
        self._traces = Traces("CH1_S11_1", settings.parameter)
        super().__init__(settings, "Keysight Technologies,N5227B", _NUMBERS, _WORDS)

    def _preset(self) -> None:
        super()._preset()
        self._mode = "CONT"
        self._traces.preset()

    def _commands(self) -> dict[str, Handler]:
        own: dict[str, Handler] = {
            "SENSe:SWEep:MODE": self._set_mode,
            "SENSe:SWEep:MODE?": self._mode_now,
            "CALCulate:DATA?": self._data,
            "CALCulate:DATA:SNP:PORTs?": self._snp,
            "CALCulate:X[:VALues]?": lambda: self._encoded(self._frequencies()),
            "SENSe:X[:VALues]?": lambda: self._encoded(self._frequencies()),
            "FORMat[:DATA]": self._set_format,
            "FORMat[:DATA]?": self._format,
            "SYSTem:ACTive:CHANnel?": lambda: "+1",
            "SYSTem:CHANnels:CATalog?": lambda: '"1"',
            "SYSTem:CAPability:HARDware:PORTs:COUNt?": lambda: "+4",
        }
        return super()._commands() | own | self._traces.keysight()

    def _set_mode(self, text: str) -> None:
        self._mode = choice(text, "HOLD", "CONTinuous", "GROups", "SINGle")
        self._continuous = self._mode == "CONT"
        self._abort()
        if self._triggered():
            self._start(int(self._numbers["groups"]) if self._mode == "GRO" else 1)

    def _triggered(self) -> bool:
        return self._mode in ("SING", "GRO") and self._words["trigger"] == "IMM"

    def _mode_now(self) -> str:
        return "HOLD" if self._triggered() and not self._busy() else self._mode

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
