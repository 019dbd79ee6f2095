"""The hooks. A modality's module has the first three, and a method's module the others.

Each hook takes the first result. An implementation may leave out arguments that it does not need.
A hook body prepares once; the step that it returns runs on each block of frames.
"""
# mypy: disable-error-code="empty-body"

from collections.abc import Iterator
from typing import Any

import pluggy
import xarray as xr

from inverlab.contracts import Examples, Fidelity, Method, Modality, Step, Weights
from inverlab.devices import Instruments
from inverlab.progress import Progress
from inverlab.rig import Rig
from inverlab.sections import Section

hookimpl = pluggy.HookimplMarker("inverlab")
_hookspec = pluggy.HookspecMarker("inverlab")(firstresult=True)


@_hookspec
def modality() -> Modality[Any]:
    """Describe the modality."""


@_hookspec
def acquire(
    rig: Rig, instruments: Instruments, reference: str | None, progress: Progress
) -> Iterator[xr.Dataset]:
    """Yield raw data without end. The core opens, stops and closes the instruments.

    A block holds whole frames. If the raw layout has `scanned` dimensions, it instead holds one
    piece of a frame, with a scalar coordinate for each of them. Whole frames may come with their
    arrival `time` in nanoseconds, and the frames `lost` just before each. `reference` names the
    calibration reference on the bench, if there is one.
    """


@_hookspec
def simulate(rig: Rig, fidelity: Fidelity) -> Step:
    """A step from scenes to noise-free calibrated frames. It raises InputError on a bad scene.

    `truth` makes training sets, emulated data and scores. `fast` is a coarser discretisation, for
    inversion and the verdict.
    """


@_hookspec
def method() -> Method:
    """Describe the method."""


@_hookspec
def train(rig: Rig, options: Section, examples: Examples, seed: int, progress: Progress) -> Weights:
    """Learn from examples. Only a method that learns has this hook. The core stores the result."""


@_hookspec
def reconstruct(rig: Rig, options: Section, model: Weights, progress: Progress) -> Step:
    """A step from calibrated frames to this method's output.

    Each block also holds the earlier stages' output, as `<method>_<name>`.
    """
