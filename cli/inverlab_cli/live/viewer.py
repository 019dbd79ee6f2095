"""Starts the page's process, and ends it. Nothing here waits on it while frames are recorded."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from inverlab.errors import InverlabError

log = logging.getLogger("inverlab")


@dataclass(frozen=True)
class Viewer:
    url: str
    _process: subprocess.Popen[bytes]

    def follow(self, journal: Path) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(json.dumps(str(journal)).encode() + b"\n")


@contextmanager
def viewing(folder: Path, method: str, port: int) -> Iterator[Viewer]:
    """A page that is being served, with its model loaded."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.server", folder, method, str(port)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is for the recorder.
    ) as process:
        try:
            assert process.stdout
            greeting = json.loads(process.stdout.readline() or "{}")
            if "url" not in greeting:
                raise InverlabError(greeting.get("error", "The live page could not be started."))
            yield Viewer(greeting["url"], process)
            if process.poll() is not None:
                log.warning("The live page ended early. The recording was not affected.")
        finally:
            process.kill()
