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
    """The outcome so far. The last one that an analysis yields is the run's result.

    Numbers, text, lists and dicts are reported, and `NAME_error` is the standard error of `NAME`.
    Other fields, such as arrays, are there for `plots`, which is called only when a view draws.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=True)

    def plots(self) -> Sequence[Plot]:
        return ()

    def values(self) -> dict[str, Any]:
        """The reported fields as JSON's own types, with None in place of NaN."""
        reported = {name: getattr(self, name) for name in self.units()}
        values: dict[str, Any] = from_json(to_json(reported, inf_nan_mode="null", fallback=_plain))
        return values

    @classmethod
    def units(cls) -> dict[str, str]:
        """The unit of each reported field."""
        return {
            spec.name: spec.unit
            for spec in cls.specs()
            if (get_origin(spec.kind) or spec.kind) in _REPORTED_KINDS
        }


class Row(Declared):
    """One line of a table of numbers and short texts, logged as `/data/<table>`."""

    model_config = ConfigDict(allow_inf_nan=True)
    table: ClassVar[str]

    @classmethod
    def many(cls, **columns: ArrayLike) -> "Rows":
        """Many lines at once, from an array or a single value for each field."""
        if columns.keys() != cls.model_fields.keys():
            raise InputError(f"the columns of {cls.__name__} are {', '.join(cls.model_fields)}")
        arrays = np.broadcast_arrays(*(np.atleast_1d(np.asarray(v)) for v in columns.values()))
        return Rows(cls, {name: array.ravel() for name, array in zip(columns, arrays, strict=True)})


class Rows(NamedTuple):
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
