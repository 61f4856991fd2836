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
    extra: dict[str, Any] = field(default_factory=dict)
    """Further keys of the object."""

    cut_short: bool = False

    def document(self) -> dict[str, Any]:
        return {
            key: value for key, value in vars(self).items() if key not in ("extra", "cut_short")
        } | self.extra
