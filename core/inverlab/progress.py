"""How long work tells the user where it has got to."""

import sys
from collections.abc import Callable
from typing import Never

from tqdm import tqdm

Progress = Callable[[str, int, int], None]
"""Called with what is being done, the units done, and the units in all."""


def silent(label: str, done: int, total: int) -> None:
    """Show nothing."""


class Bars:
    """One bar at a time on a terminal's standard error; one line for each job in a log."""

    def __init__(self) -> None:
        self._label: str | None = None
        self._bar: tqdm[Never] | None = None

    def __call__(self, label: str, done: int, total: int) -> None:
        if label != self._label:
            self.close()
            self._label = label
            if sys.stderr.isatty():
                self._bar = tqdm(desc=label, total=total, delay=0.5, unit="")
            else:
                print(label, file=sys.stderr)
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        if done >= total:
            self.close()

    def close(self) -> None:
        """End the bar in view, so that the next line printed starts afresh."""
        if self._bar is not None:
            self._bar.close()
        self._label = self._bar = None


bars = Bars()
