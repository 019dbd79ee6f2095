"""The driver of a Rohde & Schwarz ZNA or ZVA."""

from inverlab_instruments.analyser import Analyser, Dialect, named_traces
from inverlab_instruments.vna import VnaSettings

_DIALECT = Dialect(
    model="Rohde & Schwarz VNA",
    identity=r"Rohde ?[-&] ?Schwarz, ?Z[NV]",
    output="OUTP1",
    hold="INIT1:CONT OFF",
    setup="TRIG:SOUR IMM;:SENS1:SWE:COUN 1;:FORM REAL,64;:FORM:BORD SWAP",
    define=named_traces("CALC1:PAR:CAT?", "CALC1:PAR:SDEF '{}','{}'".format),
    trigger="INIT1:IMM",
    data="CALC1:DATA? SDATA",
)


class RohdeSchwarz(Analyser):
    """A vector network analyser: a ZNA or ZVA."""

    def __init__(self, settings: VnaSettings) -> None:
        super().__init__(settings, _DIALECT)
