"""The driver of a Copper Mountain analyser, through the socket server of its own program."""

from collections.abc import Sequence

from inverlab_instruments.analyser import Analyser, Dialect
from inverlab_instruments.scpi import Link
from inverlab_instruments.vna import VnaSettings


def _define(link: Link, parameters: Sequence[str]) -> list[str]:
    link.command(f"CALC1:PAR:COUN {len(parameters)}")
    for number, parameter in enumerate(parameters, start=1):
        link.command(f"CALC1:PAR{number}:DEF {parameter}")
    return [f"CALC1:PAR{number + 1}:SEL" for number in range(len(parameters))]


_DIALECT = Dialect(
    model="Copper Mountain VNA",
    identity=r"CMT, ",
    output="OUTP:STAT",
    hold="TRIG:SOUR BUS",
    setup="INIT1:CONT 1;:FORM:DATA ASC",
    define=_define,
    trigger="TRIG:SING",
    data="CALC1:SEL:DATA:SDAT?",
    binary=False,  # It has binary data only over HiSLIP.
    sweep_time=None,
    least_points=2,
)


class CopperMountain(Analyser):
    """A vector network analyser."""

    def __init__(self, settings: VnaSettings) -> None:
        super().__init__(settings, _DIALECT)
