"""What the benchmarks share: their folder, their tables, and how they meet or miss a target."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import inverlab
from inverlab.rig import Rig

OUT = Path(__file__).parent / "out"


def workspace(
    name: str, modality: str, preset: str | None = None, settings: Mapping[str, Any] | None = None
) -> Rig:
    """A rig under `out`. Models that an earlier run left there are reused if they still apply."""
    (OUT / name / "rig.toml").unlink(missing_ok=True)
    return inverlab.init(modality, OUT / name, preset, settings)


def data_folder() -> Path:
    if "INVERLAB_DATA" not in os.environ:
        sys.exit("Set INVERLAB_DATA to the folder of measured data; see docs/development.md.")
    return Path(os.environ["INVERLAB_DATA"])


class Targets:
    """Prints each figure beside its target. `finish` exits with 1 if any was missed."""

    def __init__(self) -> None:
        self._missed = False

    def at_least(self, name: str, figure: float, target: float) -> None:
        self._judge(name, figure, f"at least {target:g}", figure >= target)

    def at_most(self, name: str, figure: float, target: float) -> None:
        self._judge(name, figure, f"at most {target:g}", figure <= target)

    def finish(self) -> None:
        sys.exit(int(self._missed))

    def _judge(self, name: str, figure: float, target: str, met: bool) -> None:
        print(f"{'met   ' if met else 'MISSED'}  {name}: {figure:.4g} ({target})", flush=True)
        self._missed |= not met
