"""Makes every output safe: drive before bias, each by itself, so no failure stops the rest."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from labctl.core.errors import explain
from labctl.core.events import Event, Readings

from .conditions import ramp_bias
from .rack import Rack
from .roles import DRIVES, Role


def make_safe(rack: Rack, emit: Callable[[Event], None]) -> list[str]:
    """Returns a sentence for each instrument that could not be made safe."""
    failures: list[str] = []

    def attempt(role: Role, action: Callable[[], None]) -> None:
        # The first try may be what finds a link dropped, and the second reopens it.
        with suppress(Exception):
            action()
            return
        try:
            action()
        except Exception as error:
            failures.append(f"{role} MAY STILL BE ON: {explain(error)}")

    def ramp_down() -> None:
        for level in ramp_bias(rack, 0.0):
            emit(Readings({"bias": level}))

    def switch_off(role: Role) -> None:
        rack.instruments[role].make_safe()

    for role in DRIVES:
        if role in rack.instruments:
            attempt(role, partial(switch_off, role))
    if not failures:
        emit(Readings({"drive": 0.0}))
    if "bias" in rack.instruments and not rack.bias.by_hand:
        attempt("bias", ramp_down)
    for role in rack.instruments:
        if role not in DRIVES:
            attempt(role, partial(switch_off, role))
    return failures
