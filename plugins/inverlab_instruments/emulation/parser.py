"""SCPI syntax: messages, headers and arguments."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\([^()]*\)|[^'"(;,]+|.""", re.DOTALL)
_UNIT = re.compile(
    r"(\*[A-Z]+\??|:?[A-Z]+\d*(?::[A-Z]+\d*)*\??)(?:(?:\s+|(?=\())(.*))?", re.I | re.S
)
_NUMBER = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:E[-+]?\d+)?)\s*([A-Z]*)")
_SCALES = {"": 1, "DBM": 1, "HZ": 1, "KHZ": 1e3, "MHZ": 1e6, "GHZ": 1e9, "S": 1, "MS": 1e-3}


class ScpiError(Exception):
    """An entry for the error queue."""

    def __init__(self, code: int, text: str) -> None:
        printable = re.sub(r"[^ !#-~]", " ", text)
        super().__init__(f'{code:+d},"{printable[:255]}"')


@dataclass(frozen=True)
class Command:
    header: str
    """The full path in capitals, from the root: `:SENS1:FREQ:STAR?`, or `*IDN?`."""
    arguments: tuple[str, ...]
    """Without their quotes."""


def parse(message: str) -> Iterator[Command]:
    """The commands of one line. A syntax error is raised on reaching the command that has it."""
    path = ":"
    for unit in filter(None, _split(message, ";")):
        match = _UNIT.fullmatch(unit)
        if match is None:
            raise ScpiError(-102, "Syntax error")
        header = match[1].upper()
        if not header.startswith("*"):
            header = header if header.startswith(":") else path + header
            path = header[: header.rindex(":") + 1]
        yield Command(header, tuple(map(_unquoted, _split(match[2], ","))) if match[2] else ())


def _split(text: str, separator: str) -> Iterator[str]:
    piece: list[str] = []
    for token in _TOKEN.findall(text):
        if token in ("'", '"', "("):
            raise ScpiError(-102, "Syntax error")
        if token == separator:
            yield "".join(piece).strip()
            piece = []
        else:
            piece.append(token)
    yield "".join(piece).strip()


def _unquoted(argument: str) -> str:
    quote = argument[:1]
    if quote in ("'", '"') and argument.endswith(quote):
        return argument[1:-1].replace(2 * quote, quote)
    return argument


def _short(keyword: str) -> str:
    return keyword.rstrip("abcdefghijklmnopqrstuvwxyz")


def header_pattern(form: str) -> re.Pattern[str]:
    """What matches a header as manuals write it, such as `SOURce:POWer#[:LEVel]?`.

    Capitals are the short form, brackets are optional and `#` takes any suffix, and `%` also
    captures it. Other keywords take only the suffix 1, which is the default.
    """
    if form.startswith("*"):
        return re.compile(re.escape(form))

    def keyword(match: re.Match[str]) -> str:
        return (
            f"(?:{_short(match[1])}|{match[1].upper()})"
            + {"#": r"\d*", "%": r"(\d*)", "": "1?"}[match[2]]
        )

    pattern = form.replace("?", r"\?").replace("[", "(?:").replace("]", ")?")
    return re.compile(":" + re.sub(r"([A-Za-z]+)([#%]?)", keyword, pattern))


def choice(argument: str, *keywords: str) -> str:
    """The short form of the keyword that `argument` spells."""
    for keyword in keywords:
        if argument.upper() in (_short(keyword), keyword.upper()):
            return _short(keyword)
    raise ScpiError(-224, "Illegal parameter value")


def boolean(argument: str) -> bool:
    return choice(argument, "ON", "OFF", "1", "0") in ("ON", "1")


def number(argument: str, low: float, high: float) -> float:
    """A number in SI units, silently clamped to its limits as analysers do."""
    match = _NUMBER.fullmatch(argument.upper())
    if match is None:
        return low if choice(argument, "MINimum", "MAXimum") == "MIN" else high
    if match[2] not in _SCALES:
        raise ScpiError(-131, "Invalid suffix")
    value = float(match[1]) * _SCALES[match[2]]
    if not math.isfinite(value):
        raise ScpiError(-222, "Data out of range")
    return min(max(value, low), high)
