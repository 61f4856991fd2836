"""What testing a lot and extracting from a file share: an extractor, and limits on its targets."""

from functools import cached_property
from pathlib import Path

from labctl import Experiment
from labctl.core.arrays import Floats
from labctl.core.entries import Listed
from labctl.core.recorded import Schema
from labctl.devices.accelerometer.model import TARGET_UNITS

from .lot import part_schema
from .saved import Saved
from .specification import parse_limits


class Extracting(Experiment):
    device = "accelerometer"

    limits: Listed = ""
    """The specification, as in f0=4.9..5.4kHz, damping<2.5."""
    extractor: Path | None = None
    """A run of train-extractor. Default: one trained on the set-up's model."""

    def schemas(self) -> dict[str, Schema]:
        return {"parts": part_schema(self._targets)}

    def specification(self) -> Floats:
        return parse_limits(self.limits, self._targets)

    @cached_property
    def named(self) -> Saved | None:
        return Saved.read(self.extractor) if self.extractor else None

    @property
    def _targets(self) -> dict[str, str]:
        return self.named.targets if self.named else TARGET_UNITS
