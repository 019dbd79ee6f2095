"""The wire protocol of a Rohde & Schwarz ZNA with one channel."""

from inverlab_instruments.emulation.analyser import AnalyserEmulator, Numbers, Words, interleaved
from inverlab_instruments.emulation.instrument import Handler
from inverlab_instruments.emulation.parser import ScpiError, choice
from inverlab_instruments.emulation.traces import Traces
from inverlab_instruments.vna import VnaSettings

_NUMBERS: Numbers = {
    "time": ("SENSe:SWEep:TIME", 0, 0, 86400),
    "groups": ("SENSe:SWEep:COUNt", 1, 1, 100_000),
}
_WORDS: Words = {
    "trigger": ("TRIGger[:SEQuence]:SOURce", "IMM", ("IMMediate", "EXTernal", "MANual")),
    "order": ("FORMat:BORDer", "SWAP", ("NORMal", "SWAPped")),
}


class RohdeSchwarzEmulator(AnalyserEmulator):
    """A vector network analyser."""

    sign = ""

    def __init__(self, settings: VnaSettings) -> None:
        self._traces = Traces("Trc1", settings.parameter)
        super().__init__(settings, "Rohde-Schwarz,ZNA26-4Port", _NUMBERS, _WORDS)

    def _preset(self) -> None:
        super()._preset()
        self._traces.preset()

    def _commands(self) -> dict[str, Handler]:
        own: dict[str, Handler] = {
            "INITiate[:IMMediate]": self._initiate,
            "CALCulate:DATA?": self._data,
            "FORMat[:DATA]": self._set_format,
            "FORMat[:DATA]?": self._format,
            "CONFigure:CHANnel:CATalog?": lambda: "'1,Ch1'",
            "INSTrument:NSELect?": lambda: "1",
            "INSTrument:PORT:COUNt?": lambda: "4",
        }
        return super()._commands() | self._continuity() | own | self._traces.rohde_schwarz()

    def _initiate(self) -> None:
        if self._continuous:
            raise ScpiError(-213, "Init ignored")
        if self._words["trigger"] == "IMM":
            self._start(int(self._numbers["groups"]))

    async def _data(self, kind: str) -> bytes:
        choice(kind, "SDATa")
        await self._refresh()
        return self._encoded(interleaved(self._measured(self._traces.selected.parameter)))
