"""The settings of a capacitance rig, and the frames that follow from them."""

import math
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from inverlab.arrays import Complex, Floats, Ints
from inverlab.layout import Layout, variable
from inverlab.rig import Calibration, Rig, Training
from inverlab.sections import Section
from inverlab.units import ANGLE, LENGTH, Angle, Length, Ratio
from inverlab_instruments.daq import DaqSettings
from inverlab_instruments.lcr import MeterSettings
from inverlab_instruments.switch import SwitchSettings

TURN = 2 * math.pi
MAX_ELECTRODES = 32
THINNEST_WALL = 0.01
"""Of the bore's radius. A thinner one would need a finer mesh than is quick."""

Permittivity = Annotated[float, Field(ge=1, le=1000)]
Size = Annotated[Length, Field(gt=0, le=10)]


class Geometry(Section):
    """The sensor and its two materials. A model fits a rig only if all of this agrees."""

    electrodes: int = Field(16, ge=4, le=MAX_ELECTRODES)
    """Thin, and evenly spaced on the outside of the pipe."""
    electrode_width: Annotated[Angle, Field(gt=0)] | None = None
    """The angle that each one spans, such as "18 deg". Unset: 80% of their pitch."""
    first_angle: Angle = Field(0.0, ge=-TURN, le=TURN)
    """The centre of electrode 1, anticlockwise from +x."""
    numbering: Literal["anticlockwise", "clockwise"] = "anticlockwise"
    """Which way the numbers rise, seen with x to the right and y up."""
    length: Size = 0.1
    """Of the electrodes, along the pipe."""
    bore_radius: Size = 0.05
    """The inside of the pipe."""
    pipe_radius: Size = 0.053
    """The outside of the pipe."""
    shield_radius: Size = 0.063
    """The earthed shield around it all."""
    guard_radius: Size | None = None
    """Earthed plates between the electrodes reach in from the shield to here. Unset: none."""
    pipe_permittivity: Permittivity = 5.8
    """Relative, as are those below."""
    fill_permittivity: Permittivity = 2.2
    """Between the pipe and the shield."""
    empty_permittivity: Permittivity = 1.0
    """Of what is in the bore for the `empty` reference."""
    full_permittivity: Permittivity = 4.2
    """Of what is in the bore for the `full` reference."""
    pixels: int = Field(64, ge=16, le=128)
    """Across the bore, in an image."""

    @property
    def pitch(self) -> float:
        return TURN / self.electrodes

    @property
    def width(self) -> float:
        return self.electrode_width or 0.8 * self.pitch

    def pairs(self) -> Ints:
        """(1, 2), (1, 3) and so on, counted from 0, as (pair, 2)."""
        return np.column_stack(np.triu_indices(self.electrodes, 1))

    def placed(self, points: Complex) -> Complex:
        """Points x + iy of a sensor numbered anticlockwise from +x, where this one has them."""
        mirrored = np.conj(points) if self.numbering == "clockwise" else points
        return mirrored * np.exp(1j * self.first_angle)

    def angles(self) -> Floats:
        """Of each electrode's centre."""
        way = -1 if self.numbering == "clockwise" else 1
        return (self.first_angle + way * self.pitch * np.arange(self.electrodes)) % TURN

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        bore, pipe, shield = self.bore_radius, self.pipe_radius, self.shield_radius
        limits = {
            "pipe_radius": (pipe, bore * (1 + THINNEST_WALL), 3 * bore),
            "shield_radius": (shield, pipe * 1.001, 10 * pipe),
            "guard_radius": (self.guard_radius, bore * (1 + THINNEST_WALL), shield * 0.999),
            "length": (self.length, bore / 20, 100 * bore),
        }
        for name, (value, least, most) in limits.items():
            if value is not None and not least * (1 - 1e-9) <= value <= most:
                raise ValueError(
                    f"{name} = {LENGTH.spell(value)} must be {LENGTH.spell(least)} to "
                    f"{LENGTH.spell(most)}, given the other sizes. A bare number is in metres; "
                    'write "50 mm"'
                )
        if not 0.05 * self.pitch <= self.width <= 0.999 * self.pitch:
            raise ValueError(
                f"electrode_width = {ANGLE.spell(self.width)} must be 5% to 99.9% of the pitch, "
                f'{ANGLE.spell(self.pitch)}. A bare number is in radians; write "18 deg"'
            )
        if self.full_permittivity < 1.05 * self.empty_permittivity:
            raise ValueError("full_permittivity must be at least 5% above empty_permittivity")
        return self


class Scenes(Section):
    """The flows to expect. Networks learn from these."""

    family: Literal["broad", "published"] = "broad"
    """Shapes of many kinds, or only the five "published" patterns."""


class Noise(Section):
    """The random error of calibrated frames. The verdict's misfit is in units of it."""

    level: Ratio = Field(0.01, ge=0, le=0.2)
    """RMS noise, as a share of each capacitance."""


class Tolerances(Section):
    """How far the bench may be from the model before a good result is called suspect."""

    noise: Ratio = Field(0.25, ge=0, le=10)
    """The noise may be up to this much above its stated level."""
    gain: Ratio = Field(0.002, ge=0, le=0.2)
    """RMS drift in each electrode's gain since calibration."""


class Display(Section):
    """How images are drawn. It changes no value."""

    scale: Literal["colour", "grey"] = "colour"
    """Colours from empty to full, or the published "grey": white below 1.5, black above 3.5."""


class EctInstruments(Section):
    daq: DaqSettings | None = None
    """A board that measures whole frames: "ect-stream" or "ect-ascii"."""
    meter: MeterSettings | None = None
    """In place of a board, an LCR meter that measures one pair at a time."""
    switch: SwitchSettings | None = None
    """The meter's relay matrix."""


class Wiring(Section):
    """A meter's 34934A matrix, laid out as 4 x 32. Electrode n is on column n."""

    slot: int = Field(1, ge=1, le=8)
    high_row: int = Field(1, ge=1, le=4)
    """To the meter's high terminals."""
    low_row: int = Field(2, ge=1, le=4)
    """To its low terminals."""
    earth_row: int = Field(3, ge=1, le=4)
    """To the shield, for the idle electrodes."""

    @model_validator(mode="after")
    def _rows_differ(self) -> Self:
        if len({self.high_row, self.low_row, self.earth_row}) < 3:
            raise ValueError("high_row, low_row and earth_row must all differ")
        return self


class EctRig(Rig):
    method: str = "net"
    """The method used when none is named: lbp, landweber, dbn, net or newton."""
    geometry: Geometry = Geometry()
    scenes: Scenes = Scenes()
    noise: Noise = Noise()
    tolerances: Tolerances = Tolerances()
    instruments: EctInstruments = EctInstruments()
    calibration: Calibration = Calibration(frames=100)
    training: Training = Training(samples=100_000, trials=2000, tests=500)
    display: Display = Display()
    wiring: Wiring = Wiring()

    def setup(self) -> dict[str, Any]:
        # These only say how to draw the image, so they can be put right after a recording.
        drawing = {"pixels", "numbering", "first_angle"}
        setup = {"geometry": self.geometry.model_dump(mode="json", exclude=drawing)}
        if meter := self.instruments.meter:
            setup |= self.pick("wiring") | {
                "instruments": {"meter": {"frequency": meter.frequency}}
            }
        return setup


PRESETS: dict[str, dict[str, Any]] = {
    "stream": {"instruments": {"daq": {}}},
    "ascii": {"instruments": {"daq": {"driver": "ect-ascii"}}},
    "meter": {
        "instruments": {"meter": {}, "switch": {"module": "relay", "settling": "5 ms"}},
        "calibration": {"frames": 10},
    },
    "published": {
        "method": "dbn",
        "instruments": {"daq": {}},
        "scenes": {"family": "published"},
        "noise": {"level": 0},
        "tolerances": {"gain": 0},
        "training": {"samples": 7500, "trials": 2000, "tests": 500},
        "methods": {"net": {"epochs": 60, "float32_epochs": 60, "batch": 512}},
    },
}


def frame_layout(rig: EctRig) -> Layout:
    return _layout(rig.geometry, (), ())


def raw_layout(rig: EctRig) -> Layout:
    if rig.instruments.meter:
        return _layout(rig.geometry, ("pair",), ())
    return _layout(rig.geometry, (), ("rejected_packets", "skipped_bytes", "clipped_values"))


@lru_cache(16)
def _layout(geometry: Geometry, scanned: tuple[str, ...], counters: tuple[str, ...]) -> Layout:
    pairs = geometry.pairs()
    coords = {"pair": variable("pair", np.arange(1, len(pairs) + 1), "1")}
    for name, electrodes in zip(("first", "second"), pairs.T, strict=True):
        coords[f"{name}_electrode"] = variable("pair", electrodes + 1, "1")
        coords[f"{name}_angle"] = variable("pair", geometry.angles()[electrodes], "rad")
    numbered = list(enumerate((pairs + 1).tolist()))
    labels: list[dict[tuple[int, ...], int]] = [
        {key: index for index, (i, j) in numbered for key in [(i, j), (j, i)]},  # C1_2, or C2_1
        {key: index for index, (i, j) in numbered for key in [(i - 1, j - 1), (j - 1, i - 1)]},
        {(int(f"{i}{j}"),): index for index, (i, j) in numbered},  # C12
        {(100 * i + j,): index for index, (i, j) in numbered},  # C0102
    ]
    return Layout(
        name="capacitance",
        units="F",
        dtype=np.float64,
        dims=("pair",),
        coords=coords,
        measured=np.ones(len(pairs), bool),
        scanned=scanned,
        counters=counters,
        labels=labels,
        plausible=(1e-17, 1e-8),
    )
