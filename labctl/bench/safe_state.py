"""Makes every output safe: drive before bias, each by itself, so no failure stops the rest."""

from collections.abc import Callable
from functools import partial

from labctl.core.errors import explain
from labctl.core.events import Event, Readings

from .conditions import ramp_bias
from .rack import Rack
from .roles import Role

_DRIVES: tuple[Role, ...] = ("daq", "generator", "lock_in")


def make_safe(rack: Rack, bias_slew: float, emit: Callable[[Event], None]) -> list[str]:
    """Returns a sentence for each instrument that could not be made safe."""
    failures: list[str] = []

    def attempt(role: Role, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            failures.append(f"{role} MAY STILL BE ON: {explain(error)}")

    def ramp_down() -> None:
        for level in ramp_bias(rack, 0.0, bias_slew):
            emit(Readings({"bias": level}))

    def switch_off(role: Role) -> None:
        rack.instruments[role].make_safe()

    for role in _DRIVES:
        if role in rack.instruments:
            attempt(role, partial(switch_off, role))
    if not failures:
        emit(Readings({"drive": 0.0}))
    if "bias" in rack.instruments and not rack.bias.by_hand:
        attempt("bias", ramp_down)
    for role in rack.instruments:
        if role not in _DRIVES:
            attempt(role, partial(switch_off, role))
    return failures
