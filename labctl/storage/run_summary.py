"""Describes a run in words, for the terminal, the window and the report."""

from typing import Any

from labctl.core.units import format_quantity

from .layout import SCAN_PREFIX
from .run import Run


def provenance_texts(run: Run) -> dict[str, str]:
    facts = {
        "status": run.status,
        "error": run.error,
        "data": "simulated" if run.simulated else "",
        "set-up": run.setup,
        "replay of": run.replay_of,
        "resumed": "\n".join(
            f"at unit {entry['unit']}, after it was {entry['after']}"
            for entry in run.journal("resumed")
        ),
        "sample": run.sample,
        "note": run.note,
        "started": run.started,
        "seed": str(run.seed),
        "software": run.software,
    }
    return {name: text for name, text in facts.items() if text}


def parameter_texts(run: Run) -> dict[str, str]:
    units = run.parameter_units | {"nominal_f0": "Hz"}
    settings = run.parameters | run.options
    # A scanned parameter has no value of its own, which would read as its default.
    hidden = ("", None) if run.experiment.startswith(SCAN_PREFIX) else ("",)
    return {k: _text(v, units.get(k, "")) for k, v in settings.items() if v not in hidden}


def instrument_texts(run: Run) -> dict[str, str]:
    return {role: found["identity"] for role, found in run.instruments.items()}


def row_count(rows: int) -> str:
    return f"{rows:,} row{'s' * (rows != 1)}"


def stream_texts(run: Run) -> dict[str, str]:
    return {
        name: f"{row_count(stream.rows)}: {', '.join(stream.units)}"
        for name, stream in run.streams.items()
        if stream.rows
    }


def _text(value: Any, unit: str) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{name} = {_text(item, unit)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(_text(item, unit) for item in value)
    if isinstance(value, float):
        return format_quantity(value, unit, digits=12)
    return "default" if value is None else str(value)
