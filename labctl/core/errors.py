"""The errors that users see. Each has a message that names its cause."""

import sys
from collections.abc import Mapping
from pathlib import Path
from traceback import extract_tb
from typing import cast


class LabctlError(Exception):
    """Something went wrong that one sentence explains."""


class InputError(LabctlError):
    """A parameter, plan or file was refused before any output moved."""

    def __init__(self, message: str = "", fields: Mapping[str, str] | None = None) -> None:
        self.fields = dict(fields or {})
        super().__init__(message or "; ".join(f"{k}: {why}" for k, why in self.fields.items()))


class LimitError(InputError):
    """A value lies outside the set-up's limits."""


class InstrumentError(LabctlError):
    """An instrument failed, or did not reach what was asked of it."""


class GapError(InstrumentError):
    """The stream of samples broke."""


class Tripped(InstrumentError):
    """Something left its limits during a run, which was stopped."""


class BenchInUse(LabctlError):
    """Another program holds the instruments."""


class Interrupted(LabctlError):
    """One of labctl's two processes ended or hung."""


class NoResult(LabctlError):
    """The device did not show what an analysis looks for. A scan goes on to its next point."""


class Stopped(LabctlError):
    """The run was stopped on purpose."""


def portable(error: BaseException) -> LabctlError:
    """Return the error in a form that another process can receive without importing a driver."""
    if not isinstance(error, LabctlError):
        return InstrumentError(explain(error))
    kind = next(kind for kind in type(error).__mro__ if kind.__module__ == __name__)
    return error if kind is type(error) else cast(LabctlError, kind(str(error)))


def explain(error: BaseException) -> str:
    """Describe any error in one line, with its place if that is in the user's own code."""
    if isinstance(error, LabctlError):
        return str(error)
    installed = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]), "<")
    own = [f for f in extract_tb(error.__traceback__) if not f.filename.startswith(installed)]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{where}"
