"""The wire protocol of a Copper Mountain analyser with one channel, on a plain socket."""

from inverlab.devices import EMULATOR_MARK
from inverlab_instruments.emulation.analyser import AnalyserEmulator, Numbers, Words, interleaved
from inverlab_instruments.emulation.instrument import Handler
from inverlab_instruments.emulation.parser import ScpiError, choice
from inverlab_instruments.vna import VnaSettings

_MOST_TRACES = 16
_S_PARAMETERS = [f"S{a}{b}" for a in "1234" for b in "1234"]
_NUMBERS: Numbers = {
    "points": ("SENSe:SWEep:POINts", 201, 2, 500_001),
    "traces": ("CALCulate:PARameter:COUNt", 1, 1, _MOST_TRACES),
}
_WORDS: Words = {
    "trigger": ("TRIGger[:SEQuence]:SOURce", "INT", ("INTernal", "EXTernal", "MANual", "BUS")),
    "format": ("FORMat:DATA", "ASC", ("ASCii",)),
}


class CopperMountainEmulator(AnalyserEmulator):
    """A vector network analyser."""

    sign = ""

    def __init__(self, settings: VnaSettings) -> None:
        self._first = settings.parameter
        super().__init__(settings, "CMT, C4220", _NUMBERS, _WORDS)
        self.identity = f"CMT, C4220, {EMULATOR_MARK}, 1.0"

    def _preset(self) -> None:
        super()._preset()
        self._parameters, self._active = [self._first] + ["S11"] * (_MOST_TRACES - 1), 0

    def _commands(self) -> dict[str, Handler]:
        own: dict[str, Handler] = {
            "SYSTem:PRESet": self._preset,
            "TRIGger[:SEQuence]:SINGle": self._trigger,
            "CALCulate:PARameter%:DEFine": self._define,
            "CALCulate:PARameter%:DEFine?": lambda trace: self._parameters[self._index(trace)],
            "CALCulate:PARameter%:SELect": lambda n: setattr(self, "_active", self._index(n)),
            "CALCulate[:SELected]:DATA:SDATa?": self._data,
            "SENSe:FREQuency:DATA?": lambda: self._encoded(self._frequencies()),
            "SERVice:CHANnel:COUNt?": lambda: "1",
            "SERVice:CHANnel:ACTive?": lambda: "1",
            "SERVice:CHANnel:TRACe:ACTive?": lambda: str(self._active + 1),
            "DISPlay:SPLit": lambda layout: None,
            "DISPlay:WINDow:ACTivate": lambda: None,
        }
        return super()._commands() | self._continuity() | own

    def _index(self, suffix: str) -> int:
        if not 1 <= (number := int(suffix[:3] or 1)) <= self._numbers["traces"]:
            raise ScpiError(202, "Invalid trace index")
        return number - 1

    def _define(self, trace: str, parameter: str) -> None:
        self._parameters[self._index(trace)] = choice(parameter, *_S_PARAMETERS)

    def _trigger(self) -> None:
        if not (self._continuous and self._words["trigger"] == "BUS"):
            raise ScpiError(-211, "Trigger ignored")
        self._start(1)

    async def _data(self) -> bytes:
        await self._refresh()
        return self._encoded(interleaved(self._measured(self._parameters[self._active])))
