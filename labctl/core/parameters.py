"""Fields declared once, with a unit and a help text, for forms, options and files to read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from functools import cache
from itertools import groupby
from os import PathLike, fspath
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from .errors import InputError
from .paths import user_path
from .units import Unit, format_quantity

NONE = "None"


class Advanced:
    """This marks a field that few users change. Forms fold such fields away.

    Examples
    --------
    >>> from typing import Annotated
    >>> class Count(labctl.Experiment):
    ...     repeats: Annotated[int, labctl.Advanced] = 3
    """


@dataclass(frozen=True)
class FieldSpec:
    """This is what a form or a command needs to know about one field."""

    name: str
    kind: Any
    unit: str
    limit: str | None
    choices: tuple[str, ...]
    required: bool
    default: Any
    help: str
    advanced: bool
    takes_none: bool = False

    @property
    def default_text(self) -> str:
        """Return the default as a user would type it."""
        if self.default is None:
            return ""
        if self.kind is float and not isinstance(self.default, str):
            return format_quantity(self.default, self.unit, digits=12)
        return str(self.default)


def with_nones(values: Mapping[str, Any], specs: Iterable[FieldSpec]) -> dict[str, Any]:
    """A command line, a form and a plan file have no None, and write it as that word."""
    words = {
        spec.name: {NONE} if spec.kind in (str, Path) else {NONE, NONE.lower()}
        for spec in specs
        if spec.takes_none and NONE not in spec.choices
    }
    return {
        name: None if isinstance(value, str) and value in words.get(name, ()) else value
        for name, value in values.items()
    }


class Declared(BaseModel):
    """Frozen fields that refuse unknown names, NaN and infinity. A docstring is a field's help."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _take_runs_as_paths(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return values | {name: _as_path(values[name]) for name in _paths(cls) if name in values}

    @field_validator("*")
    @classmethod
    def _expand_home(cls, value: Any) -> Any:
        return user_path(value) if isinstance(value, Path) else value

    @classmethod
    def parse(cls, values: Mapping[str, Any], within: str = "") -> Self:
        """Validate `values`, or raise one InputError that names each bad field of `within`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise refusal(error, cls, within) from None

    @classmethod
    def read_each(cls, name: str, values: Iterable[Any]) -> list[Any]:
        """Read values as the field `name` would, into JSON's types, or raise ValueError."""
        config = ConfigDict(allow_inf_nan=False)
        reader = TypeAdapter[Any](cls.model_fields[name].rebuild_annotation(), config=config)
        try:
            read = map(reader.validate_python, map(_as_path, values))
            return [reader.dump_python(value, mode="json") for value in read]
        except ValidationError as error:
            raise ValueError(_reason(error.errors()[0], cls)) from None

    @classmethod
    def specs(cls) -> tuple[FieldSpec, ...]:
        return _specs(cls)


@cache
def _paths(model: type[Declared]) -> list[str]:
    return [spec.name for spec in _specs(model) if spec.kind is Path]


def _as_path(value: Any) -> Any:
    """Pydantic takes only a Path or a text for a path, and would refuse a Run."""
    return Path(value) if isinstance(value, PathLike) and not isinstance(value, Path) else value


def refusal(error: ValidationError, model: type[BaseModel], within: str = "") -> InputError:
    """Turn pydantic's report into one short reason for each field."""
    reasons = {}
    for details in error.errors():
        # A union's tag often repeats the name before it, as in setups.beam.beam.q.
        names = [name for name, _ in groupby(map(str, (within, *details["loc"]))) if name]
        reasons[".".join(names).removesuffix(".[key]")] = _reason(details, model)
    return InputError(reasons.pop("", ""), reasons)


def _reason(error: ErrorDetails, model: type[BaseModel]) -> str:
    match error["type"]:
        case "missing":
            return "is required"
        case "extra_forbidden":
            close = get_close_matches(str(error["loc"][-1]), model.model_fields, 1)
            hint = f" (did you mean {close[0]}?)" if close and len(error["loc"]) == 1 else ""
            return f"is not a known name{hint}"
        case "path_type":
            return f"takes a path or a Run, and cannot take this {type(error['input']).__name__}"
        case "value_error":
            return str(error["ctx"]["error"])
        case _ if error["msg"].startswith("Input "):
            return f"{error['msg'].removeprefix('Input ')} (got {error['input']!r:.60})"
    return error["msg"]


@cache
def _specs(model: type[Declared]) -> tuple[FieldSpec, ...]:
    specs = []
    for name, field in model.model_fields.items():
        parts = [*_unwrap(field.annotation), *field.metadata]
        kind = parts[0]
        unit = next((part for part in parts if isinstance(part, Unit)), Unit(""))
        choices = get_args(kind) if get_origin(kind) is Literal else ()
        specs.append(
            FieldSpec(
                name=name,
                kind=str if choices else kind,
                unit=unit.symbol,
                limit=unit.limit,
                choices=tuple(map(str, choices)),
                required=field.is_required(),
                default=None if field.is_required() else field.default,
                help=" ".join((field.description or "").split()),
                advanced=any(part is Advanced for part in parts),
                takes_none=any(part is NoneType for part in parts),
            )
        )
    return tuple(specs)


def _unwrap(annotation: Any) -> Iterator[Any]:
    """Yield the bare type under `Annotated` and `| None`, and then its markers and NoneType."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _unwrap(arguments[0])
        yield from arguments[1:]
    elif origin in (Union, UnionType):
        yield from _unwrap(next(option for option in arguments if option is not NoneType))
        yield from (option for option in arguments if option is NoneType)
    else:
        yield annotation


def plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(plain, value))
    if isinstance(value, PathLike):
        return fspath(value)
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def without_idle_nones(settings: Mapping[str, Any], specs: Iterable[FieldSpec]) -> dict[str, Any]:
    """A None stays where it differs from leaving the name out, which would bring the default."""
    idle = {s.name for s in specs if not s.takes_none or (s.default is None and not s.required)}
    return {k: value for k, value in settings.items() if value is not None or k not in idle}


def nones_as_words(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A command line and a plan file have only a word for None. `with_nones` reads it back."""
    return {name: NONE if value is None else value for name, value in settings.items()}


@dataclass(eq=False, repr=False)
class HasParameters:
    """The base of dataclasses whose fields are their parameters, in scikit-learn's manner."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters by name, as scikit-learn's `clone` expects."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        """Change some of the constructor's parameters. They take effect at the next `fit`."""
        if unknown := parameters.keys() - self.get_params():
            raise InputError(f"{min(unknown)} is not one of {', '.join(self.get_params())}")
        vars(self).update(parameters)
        return self
