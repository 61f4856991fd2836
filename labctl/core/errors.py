"""The errors that users see. Each has a message that names its cause."""

import sys
from collections.abc import Mapping
from pathlib import Path
from traceback import extract_tb
from typing import cast


class LabctlError(Exception):
    """This is the base of all of labctl's errors. Its message names the cause.

    Parameters
    ----------
    message : str
        The sentence that the user sees.

    Examples
    --------
    >>> try:
    ...     labctl.load("missing.h5")
    ... except labctl.LabctlError as error:
    ...     print(type(error).__name__)
    InputError
    """


class InputError(LabctlError):
    """A parameter, plan or file was refused before any output moved.

    Parameters
    ----------
    message : str
        The sentence that the user sees.
    fields : dict, optional
        The reason for each bad setting, by its name. The attribute `fields` keeps them.

    Examples
    --------
    >>> try:
    ...     bench.validate("sweep", points="many")
    ... except labctl.InputError as error:
    ...     print(list(error.fields))
    ['points']
    """

    def __init__(self, message: str = "", fields: Mapping[str, str] | None = None) -> None:
        self.fields = dict(fields or {})
        super().__init__(message or "; ".join(f"{k}: {why}" for k, why in self.fields.items()))


class LimitError(InputError):
    """This `InputError` is for a value outside the set-up's limits.

    Parameters
    ----------
    message : str
        The sentence that the user sees.
    fields : dict, optional
        The reason for each bad setting, by its name. The attribute `fields` keeps them.

    Examples
    --------
    >>> try:
    ...     bench.validate("sweep", vac="900 V")
    ... except labctl.LimitError as error:
    ...     print(list(error.fields))
    ['vac']
    """


class InstrumentError(LabctlError):
    """An instrument failed, did not reach what was asked of it, or lost samples.

    Parameters
    ----------
    message : str
        The sentence that the user sees.

    Examples
    --------
    >>> try:
    ...     readings = bench.read()
    ... except labctl.InstrumentError as error:
    ...     print("Check the cables:", error)
    """


class GapError(InstrumentError):
    """The stream of samples broke."""


class Tripped(InstrumentError):
    """This `InstrumentError` says that something left its limits, and the outputs were made safe.

    Parameters
    ----------
    message : str
        The sentence that the user sees.

    Examples
    --------
    >>> try:
    ...     bench.wait("10 ms")
    ... except labctl.Tripped as error:
    ...     print("The bias is off:", error)
    """


class BenchInUse(LabctlError):
    """Another program holds the instruments.

    Parameters
    ----------
    message : str
        The sentence that the user sees.

    Examples
    --------
    >>> try:
    ...     bench.opened.result()
    ... except labctl.BenchInUse as error:
    ...     print("Close the other program:", error)
    """


class Interrupted(LabctlError):
    """The worker process died or hung, or it found that this program had hung.

    Parameters
    ----------
    message : str
        The sentence that the user sees.

    Examples
    --------
    >>> try:
    ...     readings = bench.read()
    ... except labctl.Interrupted as error:
    ...     print("Open the bench again:", error)
    """


class NoResult(LabctlError):
    """The device did not show what an analysis looks for. A scan goes on to its next point.

    Parameters
    ----------
    message : str
        The sentence that the user sees.

    Examples
    --------
    >>> def analyse(self, recording):
    ...     for unit in recording:
    ...         if abs(unit.envelope.values).max() < 1e-3:
    ...             raise labctl.NoResult("the device does not respond")
    """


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
