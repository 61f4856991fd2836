"""The names and attributes of a run file."""

from dataclasses import dataclass, field
from typing import Any

FORMAT_VERSION = 1
JOURNAL = "journal"
PLOTS = "plots"
# Lines of JSON, kept as bytes.
LOGS = (JOURNAL, PLOTS)
UNITS = "units"
SCAN = "scan"
# Each row of an overview stands for this many rows of the level below.
OVERVIEW_FACTOR = 1024
# Before the name of the experiment that is scanned.
SCAN_PREFIX = "scan of "
# The attributes that change. A kill in mid-change can spoil them, so the journal has them too.
CHANGING = ("writer", "status", "error", "results", "result_units")


@dataclass(frozen=True)
class Header:
    """The header holds what is known about a run when it starts."""

    experiment: str
    parameters: dict[str, Any]
    parameter_units: dict[str, str]
    seed: int
    source: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    files: dict[str, dict[str, str]] = field(default_factory=dict)
    sample: str = ""
    note: str = ""
    simulated: bool = False
    bench: str = ""
    bench_path: str = ""
    setup: str = ""
    setup_values: dict[str, Any] = field(default_factory=dict)
    replay_of: str = ""
    instruments: dict[str, Any] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)
    code: str = ""
    """The SHA-256 of a user's own experiment's source. Empty for a built-in experiment."""
