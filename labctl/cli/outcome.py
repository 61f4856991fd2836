"""What `--json` prints, however the command ends."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Outcome:
    status: str = "failed"
    file: str | None = None
    results: dict[str, Any] = field(default_factory=dict)
    simulated: bool | None = None
    error: str | None = None
