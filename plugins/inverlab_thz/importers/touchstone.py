"""One frame as a folder of Touchstone files: one for each code, or each code and receiver."""

import re
import warnings
from collections import Counter
from io import StringIO
from itertools import product
from pathlib import Path

import numpy as np

from inverlab.arrays import Complex, Floats, Ints
from inverlab.contracts import Imported, Importer, ImportOptions
from inverlab.errors import InputError
from inverlab.storage.files import files_in, read_text
from inverlab.units import FREQUENCY
from inverlab_instruments.vna import VnaSettings
from inverlab_thz.rig import ThzRig

MAX_BYTES = 2**26
SUFFIXES = (*(f".s{ports}p" for ports in range(1, 66)), ".ts")

_NUMBER = re.compile(r"\d+")
_RECEIVER = re.compile(r"(r|rx|rec|receiver|ch|channel|port|h)[-_ ]*$", re.IGNORECASE)
_CODE = re.compile(r"(c|code|pattern|mask|n)[-_ ]*$", re.IGNORECASE)


def read_file(path: Path) -> tuple[Floats, Complex]:
    """Hertz, and S as (frequency, port, port)."""
    # Not skrf.Network, which first tries to unpickle the file.
    from skrf.io import Touchstone

    text = StringIO(content := read_text(path, MAX_BYTES))
    text.name = path.name.lower()
    ports = re.search(r"\[number of ports\]\s*(\d+)", content, re.IGNORECASE)
    try:
        if ports and int(ports[1]) >= len(SUFFIXES):
            raise ValueError(f"it claims {ports[1]} ports")
        with warnings.catch_warnings(action="ignore"):
            frequencies, s = Touchstone(text).get_sparameter_arrays()
    except Exception as error:  # It raises many kinds for a damaged file.
        raise InputError(f"{path} is truncated, damaged or not Touchstone: {error}") from error
    if not (len(frequencies) and np.isfinite(s).all()):
        raise InputError(f"{path} holds no data, or a value that is not finite.")
    return frequencies, s


def read(path: Path, options: ImportOptions) -> Imported:
    rig = options.rig
    if not isinstance(rig, ThzRig):
        raise InputError(f"{path} gives no geometry. First run: inverlab init thz DIR")
    if options.unit is not None or options.frequency is not None:
        raise InputError("Leave out --unit and --frequency: the files and the rig give them.")
    if not path.is_dir():
        raise InputError(f"{path} is one sweep. Give the folder that holds a file for each code.")
    files = _arranged(path, files_in(path, SUFFIXES), *rig.geometry.shape[:2])
    grid, frame = None, []
    for file in (file for row in files for file in row):
        frequencies, s = read_file(file)
        if grid is None:
            grid, chosen = frequencies, _chosen(file, frequencies, rig.geometry.frequencies)
        elif len(grid) != len(frequencies) or not np.allclose(grid, frequencies, 1e-9, 1):
            raise InputError(
                f"{file} has another frequency grid ({_spelt(frequencies)}) than "
                f"{files[0][0].name} ({_spelt(grid)})."
            )
        frame.append([s[chosen, i, j] for i, j in _ports(file, rig, len(files[0]), s.shape[1])])
    return Imported(np.reshape(frame, (1, *rig.geometry.shape)))


importer = Importer("A folder of Touchstone files, for one frame", SUFFIXES, read, folders=True)


def _arranged(folder: Path, files: list[Path], codes: int, receivers: int) -> list[list[Path]]:
    """The files of each code, by the numbers in their names."""
    names = {file: str(file.relative_to(folder).with_suffix("")) for file in files}
    forms = Counter(_NUMBER.sub("#", name).lower() for name in names.values())
    if len(forms) > 1:
        rarest = min(files, key=lambda file: forms[_NUMBER.sub("#", names[file]).lower()])
        raise InputError(f"{rarest} is named unlike the other files. Move it out of the folder.")
    numbers = {tuple(map(int, _NUMBER.findall(name))): file for file, name in names.items()}
    if len(numbers) < len(files):
        raise InputError(
            f"{min(set(files) - set(numbers.values()))} repeats another file's numbers."
        )
    fields = [sorted(set(field)) for field in zip(*numbers, strict=True)]
    varying = [i for i, field in enumerate(fields) if len(field) > 1]
    example = min(names.values(), key=len)
    if len(varying) == 2 and len(files) > codes:
        roles = _roles(folder, example, varying, fields, receivers)
        counts = dict(zip(roles, (codes, receivers), strict=True))
    elif len(varying) == 1 and len(files) <= codes:
        counts = {varying[0]: codes}
    elif len(files) == codes:  # Names with times in them, say.
        return [[numbers[key]] for key in sorted(numbers)]
    else:
        raise InputError(
            f"{folder} has {len(files)} Touchstone files, but the rig needs {codes}, or "
            f"{codes * receivers} whose names each number the code and the receiver."
        )
    found = []
    for place in product(*(_numbering(fields[i], count) for i, count in counts.items())):
        changed = dict(zip(counts, place, strict=True))
        key = tuple(changed.get(i, field[0]) for i, field in enumerate(fields))
        if key not in numbers:
            raise InputError(f"{folder / _renamed(example, key)}{files[0].suffix} is missing.")
        found.append(numbers.pop(key))
    if numbers:
        raise InputError(
            f"{min(numbers.values())} is beyond the rig's {codes} codes and {receivers} receivers."
        )
    width = len(found) // codes
    return [found[start : start + width] for start in range(0, len(found), width)]


def _roles(
    folder: Path, name: str, varying: list[int], fields: list[list[int]], receivers: int
) -> list[int]:
    """Which number is the code's, and which the receiver's."""
    before = _NUMBER.split(name)
    for code, receiver in varying, varying[::-1]:
        if _RECEIVER.search(before[receiver]) and not _RECEIVER.search(before[code]):
            return [code, receiver]
    for code, receiver in varying, varying[::-1]:
        named = _CODE.search(before[code]) and not _CODE.search(before[receiver])
        if len(fields[receiver]) <= receivers < len(fields[code]) or named:
            return [code, receiver]
    raise InputError(f"{folder}: which number is the receiver's? Name files as code7_rx2.s2p.")


def _numbering(found: list[int], count: int) -> list[int]:
    """Those found if there are enough, and else what they were meant to be."""
    if len(found) == count and len(set(np.diff(found))) <= 1:
        return found
    return list(range(first := found[0] if found[0] > 2 else min(found[0], 1), first + count))


def _renamed(name: str, numbers: tuple[int, ...]) -> str:
    each = iter(numbers)
    return _NUMBER.sub(lambda match: str(next(each)).zfill(len(match[0])), name)


def _chosen(file: Path, grid: Floats, wanted: Floats) -> Ints:
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, wanted)
    if (absent := ~np.isclose(grid[nearest], wanted, 1e-8, 1)).any():
        raise InputError(
            f"{file} has the frequency grid {_spelt(grid)}, which lacks the rig's "
            f"{FREQUENCY.spell(wanted[absent][0], 10)}. Change the rig's geometry.frequency."
        )
    return nearest


def _ports(file: Path, rig: ThzRig, files_a_code: int, ports: int) -> list[tuple[int, int]]:
    """Where in one file's S the receivers are, counted from 0."""
    names = rig.parameters()
    if files_a_code > 1 or len(names) == 1:
        names = ["S11" if ports == 1 else (rig.instruments.vna or VnaSettings()).parameter]
    places = [
        (int(name[1:-1]) - 1, int(name[-1]) - 1) if name.startswith("S") else (h + 1, 0)
        for h, name in enumerate(names)
    ]
    if np.max(places) >= ports:
        raise InputError(
            f"{file} has {ports} ports, so not {', '.join(names)}. Set wiring.parameters, or give "
            "a file for each code and receiver."
        )
    return places


def _spelt(grid: Floats) -> str:
    return (
        f"{len(grid)} points from {FREQUENCY.spell(grid[0], 10)} to {FREQUENCY.spell(grid[-1], 10)}"
    )
