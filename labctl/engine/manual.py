"""Conditions set by hand, outside a run. They pass the same checks as a plan's."""

from collections.abc import Mapping
from typing import Annotated, Any

from labctl.bench import BenchFile
from labctl.bench.demands import Demands
from labctl.bench.limits import StepChecker
from labctl.bench.travel import check_travel
from labctl.core.declared import Declared
from labctl.core.errors import InputError
from labctl.core.steps import Set
from labctl.core.units import BiasVolts, ChamberKelvin, ChamberPascals, Unit

from .messages import Hold
from .request import check_limits


class Conditions(Declared):
    bias: BiasVolts | None = None
    pressure: ChamberPascals | None = None
    temperature: ChamberKelvin | None = None
    angle: Annotated[float, Unit("rad", limit="angle")] | None = None
    setup: str | None = None
    realtime: bool = False


def to_hold(values: Mapping[str, Any], file: BenchFile) -> Hold:
    wanted = Conditions.parse(values)
    setup = file.setups[name := file.choose_setup(None, wanted.setup)]
    check_limits(wanted, setup)
    step = Set(**wanted.model_dump(exclude={"setup", "realtime"}))
    StepChecker(setup, file.instruments).check(step)
    if file.has_model(name):
        check_travel(lambda: [step], setup)
    demands = Demands().add(step, setup)
    for role in demands.roles:
        if file.instruments[role].backend == "manual":
            raise InputError(f"the {role} is worked by hand, so labctl cannot set it")
    return Hold(name, step, demands, wanted.realtime)
