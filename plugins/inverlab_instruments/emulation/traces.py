"""The measurements defined on an emulated analyser whose traces have names, and their formats."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inverlab.arrays import Complex, Floats
from inverlab_instruments.emulation.analyser import interleaved
from inverlab_instruments.emulation.instrument import Handler
from inverlab_instruments.emulation.parser import ScpiError, choice, number
from inverlab_instruments.vna import PARAMETER

_MOST_TRACES = 256


def _group_delay(s: Complex, f: Floats) -> Floats:
    if f[0] == f[-1]:
        return np.zeros(f.size)
    return -np.gradient(np.unwrap(np.angle(s)), 2 * np.pi * f)


_FORMATS: dict[str, Callable[[Complex, Floats], Floats]] = {
    "MLIN": lambda s, f: np.abs(s),
    "MLOG": lambda s, f: 20 * np.log10(np.maximum(np.abs(s), 1e-20)),
    "PHAS": lambda s, f: np.degrees(np.angle(s)),
    "UPH": lambda s, f: np.degrees(np.unwrap(np.angle(s))),
    "REAL": lambda s, f: s.real,
    "IMAG": lambda s, f: s.imag,
    "POL": lambda s, f: interleaved(s),
    "GDEL": _group_delay,
}


@dataclass
class Trace:
    name: str
    number: int
    parameter: str
    format: str = "MLOG"
    delay: float = 0.0

    def formatted(self, values: Complex, frequencies: Floats) -> Floats:
        advanced = values * np.exp(2j * np.pi * frequencies * self.delay)
        return _FORMATS[self.format](advanced, frequencies)


def _parameter(text: str) -> str:
    if not re.fullmatch(PARAMETER, text.upper()):
        raise ScpiError(-224, "Illegal parameter value")
    return text.upper()


class Traces:
    """The catalogue of channel 1."""

    def __init__(self, name: str, parameter: str) -> None:
        self._first = name, parameter
        self.preset()

    def preset(self) -> None:
        self._all = [Trace(self._first[0], 1, self._first[1])]
        self._selected: Trace | None = self._all[0]

    @property
    def selected(self) -> Trace:
        if self._selected is None:
            raise ScpiError(-221, "Settings conflict; no measurement is selected")
        return self._selected

    def rohde_schwarz(self) -> dict[str, Handler]:
        return {
            "CALCulate:PARameter:SDEFine": self._redefine,
            "CALCulate:PARameter:DELete": self._delete,
            "CALCulate:PARameter:CATalog?": lambda: self._catalogue().replace('"', "'"),
            "CALCulate:PARameter:SELect": self._select,
            "CALCulate:PARameter:SELect?": lambda: self._selected_name().replace('"', "'"),
            "DISPlay[:WINDow]:TRACe:EFEed": self._feed,
        }

    def keysight(self) -> dict[str, Handler]:
        return {
            "CALCulate:PARameter[:DEFine]:EXTended": self._define,
            "CALCulate:PARameter:MODify:EXTended": self._modify,
            "CALCulate:PARameter:DELete": self._delete,
            "CALCulate:PARameter:CATalog:EXTended?": self._catalogue,
            "CALCulate:PARameter:SELect": self._select,
            "CALCulate:PARameter:SELect?": self._selected_name,
            "CALCulate:PARameter:MNUMber[:SELect]": self._select_number,
            "CALCulate:PARameter:MNUMber[:SELect]?": lambda: f"{self.selected.number:+d}",
            "CALCulate:FORMat": self._set_format,
            "CALCulate:FORMat?": lambda: self.selected.format,
            "CALCulate:CORRection:EDELay:TIME": self._set_delay,
            "CALCulate:CORRection:EDELay:TIME?": lambda: f"{self.selected.delay:+.11E}",
            "SYSTem:ACTive:MEASurement?": self._selected_name,
            "SYSTem:MEASurement:CATalog?": lambda channel="1": self._numbers(),
            "DISPlay:WINDow:CATalog?": self._numbers,
            "DISPlay:WINDow:TRACe#:FEED": self._feed,
            "DISPlay:TRACe:NEW": self._new,
        }

    def _named(self, name: str) -> Trace:
        for trace in self._all:
            if trace.name == name:
                return trace
        raise ScpiError(-224, "Illegal parameter value; no such measurement")

    def _free_number(self) -> int:
        return max((trace.number for trace in self._all), default=0) + 1

    def _define(self, name: str, parameter: str) -> None:
        if any(trace.name == name for trace in self._all):
            raise ScpiError(-221, "Settings conflict; duplicate measurement name")
        if len(self._all) >= _MOST_TRACES:
            raise ScpiError(-225, "Out of memory")
        self._all.append(Trace(name, self._free_number(), _parameter(parameter)))

    def _redefine(self, name: str, parameter: str) -> None:
        if all(trace.name != name for trace in self._all):
            self._define(name, parameter)
        self._select(name)
        self._modify(parameter)

    def _new(self, window: str) -> None:
        self._define(f"CH1_S11_{self._free_number()}", "S11")
        # QCoDeS finds a new trace only if it is not the last in the catalogue.
        self._all.insert(0, self._all.pop())

    def _modify(self, parameter: str) -> None:
        self.selected.parameter = _parameter(parameter)

    def _delete(self, name: str) -> None:
        trace = self._named(name)
        self._all.remove(trace)
        if trace is self._selected:
            self._selected = self._all[0] if self._all else None

    def _feed(self, name: str) -> None:
        self._named(name)

    def _select(self, name: str, fast: str = "") -> None:
        self._selected = self._named(name)

    def _select_number(self, text: str, fast: str = "") -> None:
        wanted = number(text, 0, 1e9)
        self._select(next((trace.name for trace in self._all if trace.number == wanted), ""))

    def _set_format(self, text: str) -> None:
        self.selected.format = choice(
            text,
            "MLINear",
            "MLOGarithmic",
            "PHASe",
            "UPHase",
            "REAL",
            "IMAGinary",
            "POLar",
            "GDELay",
        )

    def _set_delay(self, text: str) -> None:
        self.selected.delay = number(text, -10, 10)

    def _selected_name(self) -> str:
        return f'"{self._selected.name if self._selected else ""}"'

    def _catalogue(self) -> str:
        entries = ",".join(f"{t.name},{t.parameter.replace(',', '_')}" for t in self._all)
        return f'"{entries or "NO CATALOG"}"'

    def _numbers(self) -> str:
        numbers = ",".join(map(str, sorted(trace.number for trace in self._all)))
        return f'"{numbers or "EMPTY"}"'
