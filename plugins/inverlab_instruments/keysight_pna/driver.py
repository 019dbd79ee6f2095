"""The driver of a Keysight PNA."""

from inverlab_instruments.analyser import Analyser, Dialect, named_traces
from inverlab_instruments.vna import VnaSettings


def _definition(name: str, parameter: str) -> str:
    return f"CALC1:PAR:EXT '{name}'," + (f'"{parameter}"' if "," in parameter else parameter)


_DIALECT = Dialect(
    model="Keysight PNA",
    # The maker alone will not do: the switch beside it has the same one.
    identity=r"(Keysight|Agilent) Technologies, ?(N52\d\d|E83[56]\d|E880\d|N338\d)",
    output="OUTP",
    hold="SENS1:SWE:MODE HOLD",
    setup="TRIG:SOUR IMM;:FORM REAL,64;:FORM:BORD SWAP",
    define=named_traces("CALC1:PAR:CAT:EXT?", _definition),
    trigger="SENS1:SWE:MODE SING",
    data="CALC1:DATA? SDATA",
    ratios=True,
)


class Pna(Analyser):
    """A vector network analyser."""

    def __init__(self, settings: VnaSettings) -> None:
        super().__init__(settings, _DIALECT)
