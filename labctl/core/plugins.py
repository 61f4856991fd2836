"""Finds experiments and back ends, labctl's own and a lab's alike, through entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points


@cache
def plugins(kind: str) -> dict[str, EntryPoint]:
    """The entry points of the group `labctl.<kind>`, by name. Nothing is imported yet."""
    return {point.name: point for point in entry_points(group=f"labctl.{kind}")}
