"""Checks declared fields against a set-up's limits, so that a refusal can name its field."""

from typing import Annotated

from labctl.bench import Setup
from labctl.bench.limits import check_limit
from labctl.core.declared import Declared
from labctl.core.errors import LimitError
from labctl.core.units import BiasVolts, ChamberKelvin, ChamberPascals, Unit


class Conditions(Declared):
    bias: BiasVolts | None = None
    pressure: ChamberPascals | None = None
    temperature: ChamberKelvin | None = None
    angle: Annotated[float, Unit("rad", limit="angle")] | None = None
    setup: str | None = None
    realtime: bool = False


def check_limits(values: Declared, setup: Setup) -> None:
    """Refuse by name each field that is declared with a limit and lies beyond it."""
    reasons = {}
    for spec in values.specs():
        if spec.limit and (value := getattr(values, spec.name)) is not None:
            try:
                check_limit(spec.limit, value, setup)
            except LimitError as error:
                reasons[spec.name] = str(error)
    if reasons:
        raise LimitError(fields=reasons)


def only_field_for(quantity: str, kind: type[Declared]) -> str | None:
    """Such as `vdc` for "bias". None if there is no such field, or more than one."""
    names = [spec.name for spec in kind.specs() if spec.limit == quantity]
    return names[0] if len(names) == 1 else None
