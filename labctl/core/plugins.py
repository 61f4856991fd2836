"""Finds what extends labctl, whether it is labctl's own or a lab's, through entry points."""

import logging
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from .errors import InputError, explain


@cache
def plugins(kind: str) -> dict[str, EntryPoint]:
    """Return the entry points of the group `labctl.<kind>`, by name. Nothing is imported yet."""
    return {point.name: point for point in entry_points(group=f"labctl.{kind}")}


@cache
def load_plugin(kind: str, name: str) -> Any:
    what = kind.removesuffix("s")
    if name not in plugins(kind):
        raise InputError(f"there is no {what} {name!r:.60}; try {', '.join(sorted(plugins(kind)))}")
    try:
        return plugins(kind)[name].load()
    except Exception as error:
        raise InputError(f"the {what} {name} cannot be loaded: {explain(error)}") from error


@cache
def working_plugins(kind: str) -> dict[str, Any]:
    """A broken plug-in is left out, so that it cannot keep a bench from being made safe."""
    working = {}
    for name in plugins(kind):
        try:
            working[name] = load_plugin(kind, name)
        except InputError as error:
            logging.getLogger("labctl").warning(error)
    return working
