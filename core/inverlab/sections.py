"""The tables of a rig file, and how two of them are compared."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of the rig file. The docstring of each field becomes its comment there."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    def plain(self) -> dict[str, Any]:
        """The settings as JSON data in SI units, as files store and compare them."""
        return self.model_dump(mode="json")

    def spelt(self) -> dict[str, Any]:
        """The settings as people write them, each quantity in a unit that suits its size."""
        return self.model_dump(mode="json", context={"units": True})


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value of nested tables, under its dotted key."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def difference(stored: Mapping[str, Any], current: Mapping[str, Any]) -> str | None:
    """The first field in which a stored table differs from the rig's, in words.

    A field that only one side has is no difference, so a new setting orphans no file.
    """
    now = dict(flatten(current))
    for key, value in flatten(stored):
        if key in now and now[key] != value:
            return f"{key} = {value}, but the rig has {now[key]}"
        # An optional table may be set on one side only.
        if value is None and (theirs := [v for k, v in now.items() if k.startswith(f"{key}.")]):
            return f"no {key}, but the rig has {theirs[0]}"
        if now.get(key.rpartition(".")[0], "") is None:
            return f"{key} = {value}, but the rig has none"
    return None
