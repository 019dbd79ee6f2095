"""The Prefect server that a flow reports to: the user's own, or else an embedded one."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect.client.orchestration import get_client
from prefect.settings import get_current_settings

from inverlab.errors import InverlabError


@contextmanager
def reachable() -> Iterator[None]:
    """Within this a server answers. Raises at once, with its address, if the user's does not."""
    if url := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if (error := client.api_healthcheck()) is not None:
                raise InverlabError(
                    f"The Prefect server at {url} does not answer ({error}). Start it, or unset "
                    "PREFECT_API_URL to use the embedded one."
                )
    yield
