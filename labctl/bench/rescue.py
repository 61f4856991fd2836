"""Makes a bench safe from outside its worker: after the worker's death, or on request."""

from collections.abc import Callable

from labctl.core.errors import BenchInUse, explain
from labctl.core.events import Event, Instruction, Notice

from .backend import Unattended
from .bench_file import BenchFile
from .claim import Claim, Holder
from .rack import Rack
from .roles import SOURCES
from .safe_state import make_safe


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
