"""Makes every output safe, each on a thread of its own, so that no failure holds up the rest."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from labctl.core.errors import explain
from labctl.core.events import Event, Readings

from labctl.bench.channels.control import ramp_bias
from labctl.bench.instruments.background_call import Errand
from labctl.bench.instruments.rack import HUNG, Rack
from labctl.bench.instruments.roles import DRIVES, Role

from collections.abc import Callable

from labctl.core.errors import BenchInUse, explain
from labctl.core.events import Event, Instruction, Notice

from labctl.bench.instruments.backend import Unattended
from labctl.bench.config.bench_file import BenchFile
from labctl.bench.instruments.locks import Claim, Holder
from labctl.bench.instruments.rack import Rack
from labctl.bench.instruments.roles import SOURCES

# The bias waits for the drives, but no longer than this for one that does not answer.
_HEAD_START = 0.5


def make_safe(rack: Rack, emit: Callable[[Event], None], also: Collection[Role] = ()) -> list[str]:
    """Returns a sentence for each instrument that could not be made safe.

    Those in `also` are tried even if they are not connected.
    """
    roles = [role for role in rack.file.instruments if role in also or role in rack.instruments]
    errands: dict[Role, Errand] = {}
    deadline = time.monotonic() + _HEAD_START

    def switch_off(role: Role) -> None:
        rack.connect_one(role)
        if role == "bias":
            for drive in drives:
                drive.done.wait(max(0.0, deadline - time.monotonic()))
            _bias_off(rack, emit)
        else:
            _twice(rack.instruments[role].make_safe)
        if role in DRIVES:
            off.add(role)
            if off.issuperset(drive_roles):
                emit(Readings({"drive": 0.0}))

    off: set[Role] = set()
    drive_roles = [role for role in DRIVES if role in roles]
    for role in drive_roles:
        errands[role] = Errand(role, partial(switch_off, role))
    drives = list(errands.values())
    for role in roles:
        # A gauge has no output to be anxious about.
        if role not in DRIVES and role != "pressure_gauge":
            errands[role] = Errand(role, partial(switch_off, role))
    failures = []
    for role, errand in errands.items():
        if not errand.wait(partial(rack.is_hung, role)):
            failures.append(f"{role} MAY STILL BE ON: {HUNG}")
        elif errand.error:
            failures.append(f"{role} MAY STILL BE ON: {explain(errand.error)}")
    return failures


def _bias_off(rack: Rack, emit: Callable[[Event], None]) -> None:
    def ramp_down() -> None:
        for level in ramp_bias(rack, 0.0):
            emit(Readings({"bias": level}))

    try:
        if not rack.bias.by_hand:
            _twice(ramp_down)
    finally:
        # If the ramp failed, a sudden drop is better than a bias left on.
        _twice(rack.bias.make_safe)


def _twice(action: Callable[[], None]) -> None:
    """The first try may be what finds a link dropped, and the second reopens it."""
    with suppress(Exception):
        action()
        return
    action()



def rescue(
    file: BenchFile,
    emit: Callable[[Event], None],
    setup: str = "",
) -> list[str]:
    """Returns a sentence for each output that may still be on. Raises only BenchInUse."""
    try:
        with Claim(file, Holder.this_program()):
            rack = Rack(file, Unattended(emit), lambda kind, text: None, connect=False)
            try:
                if setup:
                    rack.use(setup)
                failures = make_safe(rack, emit, also=file.instruments)
            finally:
                rack.close()
    except BenchInUse:
        raise
    except Exception as error:
        failures = [f"OUTPUTS MAY STILL BE ON: {explain(error)}"]
    for role, binding in file.instruments.items():
        if binding.backend == "manual" and role in (*SOURCES, "temperature_controller"):
            emit(Instruction(f"Turn the {role} slowly down and off, if it is on."))
    for failure in failures:
        emit(Notice(failure, warning=True))
    return failures
