"""What an analysis yields: results, which replace each other, and rows, which add up."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, get_origin

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict
from pydantic_core import from_json, to_json

from .arrays import Columns
from .errors import InputError
from .parameters import Declared
from .plots import Plot
from .units import format_estimate, format_quantity

_REPORTED_KINDS = (float, int, bool, str, list, dict)
_LONGEST_LIST = 40


class Result(Declared):
    """A result is the outcome so far. The last one that an analysis yields is the run's result.

    Numbers, text, lists and dicts are reported, and `NAME_error` is the standard error of `NAME`.
    Other fields, such as arrays, are there for `plots`, which is called only when a view draws.

    Parameters
    ----------
    **fields
        A value for each field that the subclass declares.

    Examples
    --------
    >>> class Resonance(labctl.Result):
    ...     f0: labctl.Hertz
    >>> Resonance(f0="32 kHz").values(), Resonance.units()
    ({'f0': 32000.0}, {'f0': 'Hz'})
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=True)

    def plots(self) -> Sequence[Plot]:
        """Return the plots of this result. A subclass overrides this."""
        return ()

    def values(self) -> dict[str, Any]:
        """Return the reported fields as JSON's own types, with None in the place of NaN."""
        reported = {name: getattr(self, name) for name in self.units()}
        values: dict[str, Any] = from_json(to_json(reported, inf_nan_mode="null", fallback=_plain))
        return values

    @classmethod
    def units(cls) -> dict[str, str]:
        """Return the unit of each reported field."""
        return {
            spec.name: spec.unit
            for spec in cls.specs()
            if (get_origin(spec.kind) or spec.kind) in _REPORTED_KINDS
        }


class Row(Declared):
    """A row holds numbers and short texts. The run logs it in the table that `table` names.

    Parameters
    ----------
    **fields
        A value for each field that the subclass declares.

    Examples
    --------
    >>> class Point(labctl.Row):
    ...     table = "points"
    ...     frequency: labctl.Hertz
    >>> Point(frequency="1 kHz").frequency
    1000.0
    >>> rows = Point.many(frequency=[1e3, 2e3])
    """

    model_config = ConfigDict(allow_inf_nan=True)
    table: ClassVar[str]

    @classmethod
    def many(cls, **columns: ArrayLike) -> "Rows":
        """Make many rows at once.

        Parameters
        ----------
        **columns
            An array or a single value for each field.

        Returns
        -------
        Rows
            An analysis yields this like a single row.
        """
        if columns.keys() != cls.model_fields.keys():
            raise InputError(f"the columns of {cls.__name__} are {', '.join(cls.model_fields)}")
        arrays = np.broadcast_arrays(*(np.atleast_1d(np.asarray(v)) for v in columns.values()))
        return Rows(cls, {name: array.ravel() for name, array in zip(columns, arrays, strict=True)})


class Rows(NamedTuple):
    """This holds many rows of one table. `Row.many` makes it.

    Attributes
    ----------
    kind : type
        The subclass of `Row`.
    columns : dict
        An array for each field.

    Examples
    --------
    >>> class Point(labctl.Row):
    ...     table = "points"
    ...     frequency: labctl.Hertz
    >>> Point.many(frequency=[1e3, 2e3]).columns["frequency"].tolist()
    [1000.0, 2000.0]
    """

    kind: type[Row]
    columns: Columns


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def readable(values: Mapping[str, Any], units: Mapping[str, str]) -> dict[str, str]:
    """Write each result as text, with its unit and its error. Empty ones are left out."""
    lines = {}
    for name, value in values.items():
        is_error = name.endswith("_error") and name.removesuffix("_error") in values
        if not is_error and value not in (None, [], {}):
            lines[name] = _text(value, values.get(f"{name}_error"), units.get(name, ""))
    return lines


def _text(value: Any, error: float | None, unit: str) -> str:
    if isinstance(value, list) and len(value) > 3 and all(isinstance(x, float) for x in value):
        return f"{_text(value[0], None, unit)} … {_text(value[-1], None, unit)}"
    if isinstance(value, list) and len(value) > _LONGEST_LIST:
        return (
            f"{_text(value[0], None, unit)} … {_text(value[-1], None, unit)} ({len(value):,} in "
            "all)"
        )
    if isinstance(value, list):
        return "\n".join(_text(item, None, unit) for item in value)
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_text(item, None, unit)}" for key, item in value.items())
    if not isinstance(value, float):
        return str(value)
    if isinstance(error, float) and error > 0:
        return format_estimate(value, error, unit)
    return format_quantity(value, unit, digits=7 if unit == "Hz" else 4)
