"""The options that every run takes. They stay as they are from one experiment to the next."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from labctl.bench import BenchFile
from labctl.devices.device import find_device
from labctl.devices.setup import KnownDevice
from labctl.engine import Experiment, RunOptions

from ..forms import Form, with_setups
from ..widgets import column, label

# Tomorrow the device, the wiring and the note may all be others.
_PERSISTENT = ("out", "sample", "realtime", "scheduler")
_FIRST = ("sample", "note", "out")


class RunOptionsForm(QWidget):
    changed = Signal()
    pointed_at = Signal(str)

    def __init__(self, bench: BenchFile) -> None:
        super().__init__()
        specs = {spec.name: spec for spec in with_setups(RunOptions.specs(), bench)}
        if not bench.simulated:
            del specs["realtime"]
        known = [specs.pop(name) for name in KnownDevice.model_fields]
        self.device = Form([replace(spec, advanced=True) for spec in known], "Known resonance")
        self.run = Form([*map(specs.pop, _FIRST), *specs.values()], "More options")
        self.editors = self.device.editors | self.run.editors
        self.setLayout(column(self.device, label("RUN", "heading"), self.run))
        for form in (self.device, self.run):
            form.changed.connect(self.changed)
            form.pointed_at.connect(self.pointed_at)

    def adapt_to(self, kind: type[Experiment]) -> None:
        is_resonator = kind.device and find_device(kind.device).is_resonator
        self.device.setVisible(bool(is_resonator) and kind.may_use_setup())

    def values(self) -> dict[str, str]:
        return self.run.values() | ({} if self.device.isHidden() else self.device.values())

    def persistent_values(self) -> dict[str, str]:
        return {name: text for name, text in self.run.values().items() if name in _PERSISTENT}

    def fill(self, values: Mapping[str, Any]) -> None:
        self.run.fill(values)

    def take(self, settings: Mapping[str, Any], afresh: bool) -> None:
        """Load a run's options. One device's known resonance is never mixed with another's."""
        is_known = bool(settings.keys() & self.device.editors.keys())
        if (is_known or afresh) and not self.device.isHidden():
            self.device.reset()
            self.device.fill(settings)
            self.device.fold.setChecked(is_known)
        self.run.fill({k: value for k, value in settings.items() if k not in ("seed", "setup")})

    def restore_guard(self) -> None:
        """Switch the pull-in guard on again, because it may be lifted for only one run."""
        self.run.fill({"allow_pull_in": False})

    def mark(self, reasons: Mapping[str, str]) -> dict[str, str]:
        return self.run.mark(self.device.mark(reasons))
