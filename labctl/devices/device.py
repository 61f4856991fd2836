"""Keeps what a simulation found away from a real bench."""

from pathlib import Path

from labctl.core.errors import InputError


def check_measured(path: Path, field: str) -> None:
    """A real bench takes facts about its device and its readout only from a real run."""
    from labctl.storage import load

    if (run := load(path)).simulated:
        reason = (
            f"{run.path} is simulated, so it says nothing about a real bench. "
            f"Run {run.experiment} on this bench, and use that run"
        )
        raise InputError(fields={field: reason})
