"""The Prefect server that a flow reports to: the user's own, or else an embedded one.

Prefect can start the embedded server itself, but that one dies of a terminal's Ctrl-C before the
run can report its end, and outlives a killed run. This one hears no terminal, and ends when its
standard input closes.
"""

import atexit
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from inverlab.errors import InverlabError


@contextmanager
def reachable() -> Iterator[None]:
    """Within this, flows have a server that answers."""
    if url := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if (error := client.api_healthcheck()) is not None:
                raise InverlabError(
                    f"The Prefect server at {url} does not answer ({error}). Start it, or unset "
                    "PREFECT_API_URL to use the embedded one."
                )
    with temporary_settings({PREFECT_API_URL: url or _embedded()}):
        yield


@cache
def _embedded() -> str:
    """Start a server that lasts as long as this process, and give its address."""
    home = get_current_settings().home
    # Two servers that start together would both try to set up a new database.
    starting = FileLock(home / "inverlab-start.lock")
    with starting, tempfile.TemporaryFile("w+", errors="replace") as errors:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        )
        # Registered before Prefect's own handlers, so it runs after they have sent their logs.
        atexit.register(server.communicate)
        assert server.stdout is not None
        if not (url := server.stdout.readline().strip()):
            errors.seek(0)
            cause = [line for line in errors.read().splitlines() if "Error" in line][-1:]
            raise InverlabError(
                f"Prefect's embedded server did not start: {' '.join(cause)} "
                f"Its files are in {home}."
            )
    return url


def _serve() -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    listener = socket.create_server(("127.0.0.1", 0))
    app = create_app(ephemeral=True, final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))

    def announce() -> None:
        while not server.started:
            time.sleep(0.01)
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/api", flush=True)

    def follow_parent() -> None:
        sys.stdin.read()
        server.should_exit = True

    for job in announce, follow_parent:
        threading.Thread(target=job, daemon=True).start()
    server.run([listener])


if __name__ == "__main__":
    _serve()
