"""Checks a step against a set-up. The front checks the whole plan, and the worker each step."""

import math
from collections.abc import Collection

import numpy as np

from labctl.core.drives import Carrier, Levels
from labctl.core.errors import InputError, LimitError
from labctl.core.steps import SHORT, Action, Ask, LoadPart, Measure, Play, Set, Wait
from labctl.core.units import format_quantity

from .requirements import UNITS, Demands
from labctl.bench.instruments.roles import Role
from labctl.devices.setup import Setup

from typing import Annotated

from labctl.bench import Setup
from labctl.core.parameters import Declared
from labctl.core.errors import LimitError
from labctl.core.units import BiasVolts, ChamberKelvin, ChamberPascals, Unit

LONGEST_WAIT = 86_400.0
SHORTEST_SYMBOL_SAMPLES = 10
_FREQUENCIES = (1.0, 100e6)
# The demodulator needs room between DC, the carrier and its image.
_CARRIER_CYCLES_PER_SAMPLE = (1 / 2000, 1 / 4)
# The steps that make a carrier are higher than the carrier: by 1.5% at 10 samples a cycle.
_STEP_ALLOWANCE = 1.02


def check_limit(
    quantity: str, value: float, setup: Setup, slack: float = 0, share: float = 0
) -> None:
    """Raise LimitError unless the value is allowed, give or take `slack` and a `share` of it."""
    limits = setup.limits
    low, high = {
        "drive": (-limits.drive, limits.drive),
        "frequency": _FREQUENCIES,
        "bias": (-limits.bias, limits.bias),
        "pressure": limits.pressure,
        "temperature": limits.temperature,
        "angle": (-math.tau, math.tau),
    }[quantity]
    if not low - slack - share * abs(low) <= value <= high + slack + share * high:
        unit, digits = UNITS[quantity], 4 if slack or share else 12
        raise LimitError(
            f"{format_quantity(value, unit, digits)} is beyond the set-up's {quantity} "
            f"limit of {format_quantity(low if value < low else high, unit)}"
        )


class StepChecker:
    """Checks actions in the order played, since what may be driven depends on the bias."""

    def __init__(self, setup: Setup, roles: Collection[Role]) -> None:
        self._setup, self._roles = setup, roles
        self.bias = 0.0

    def check(self, action: Action) -> None:
        check_action(action, self._setup, self._roles)
        drive = action.drive.peak if isinstance(action, Play) else getattr(action, "amplitude", 0)
        if isinstance(action, Set) and action.bias is not None:
            self.bias = action.bias
        if abs(self.bias) + drive > (total := self._setup.limits.total or math.inf) * (1 + 1e-12):
            raise LimitError(
                f"{format_quantity(self.bias, 'V')} of bias and {format_quantity(drive, 'V')} of "
                f"drive add up to more than the total limit of {format_quantity(total, 'V')}"
            )


def check_action(action: Action, setup: Setup, roles: Collection[Role]) -> None:
    """Raise InputError unless this bench can do the action within the set-up's limits."""
    match action:
        case Set():
            for quantity, value in action.targets().items():
                check_limit(quantity, value, setup)
        case Wait(seconds):
            _check_range("a wait", seconds, 0, LONGEST_WAIT, "s")
        case Ask(str()):
            pass
        case LoadPart(index):
            _check_range("a part's index", index, SHORT, math.inf, "")
        case Play(Carrier() | Levels() as drive):
            _check_drive(drive, setup)
            if action.loopback and setup.loopback is None:
                raise InputError(
                    'wire a spare input to the drive, and name it in the set-up: loopback = "ai1"'
                )
        case Measure(frequency, amplitude, dwell):
            check_limit("drive", amplitude, setup)
            _check_range("the generator's amplitude", amplitude, 0, math.inf, "V")
            _check_range("the generator's frequency", frequency, *_FREQUENCIES, "Hz")
            _check_range("a dwell", dwell, 1e-4, LONGEST_WAIT, "s")
        case _:
            raise InputError(f"a plan yields steps such as Set and Play(drive), not {action!r:.80}")
    if missing := [role for role in Demands().add(action, setup).roles if role not in roles]:
        raise InputError(f"the plan needs {' and '.join(missing)}, which the bench file lacks")


def _check_drive(drive: Carrier | Levels, setup: Setup) -> None:
    check_limit("drive", drive.peak, setup)
    rate = setup.sample_rate
    if isinstance(drive, Carrier):
        low, high = _CARRIER_CYCLES_PER_SAMPLE
        _check_range("the carrier's frequency", drive.frequency, low * rate, high * rate, "Hz")
        steps = drive.peak / float(np.sinc(drive.frequency / rate))
        if steps > setup.limits.drive * _STEP_ALLOWANCE:
            raise LimitError(
                f"at {format_quantity(drive.frequency, 'Hz')} the DAQ's steps would reach "
                f"{format_quantity(steps, 'V', digits=3)}, beyond the set-up's drive limit"
            )
    elif len(drive.volts) > (outputs := len(setup.outputs)):
        raise InputError(f"the drive has {len(drive.volts)} outputs, the set-up {outputs}")
    shortest = float(np.diff(drive.ends, prepend=0).min())
    floor = SHORTEST_SYMBOL_SAMPLES / rate
    if shortest < floor * (1 - 1e-6):
        _check_range("a symbol", shortest, floor, math.inf, "s")


def _check_range(what: str, value: float, low: float, high: float, unit: str) -> None:
    if not low <= value <= high:
        side, bound = ("most", high) if value > high else ("least", low)
        raise InputError(
            f"{what} must be at {side} {format_quantity(bound, unit)}, "
            f"not {format_quantity(value, unit)}"
        )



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
