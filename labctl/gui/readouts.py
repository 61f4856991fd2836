"""The right-hand side: results and the state of the instruments."""

from collections.abc import Mapping
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QVBoxLayout, QWidget

from labctl.core.events import READING_UNITS
from labctl.core.results import readable
from labctl.core.units import format_quantity

from .theme import set_tone
from .widgets import Panel, empty, label, scrolling

_ROLES = {
    "daq": ("DAQ", "drive"),
    "bias": ("Bias", "bias"),
    "generator": ("Generator", None),
    "lock_in": ("Lock-in", None),
    "pressure_gauge": ("Gauge", "pressure"),
    "pressure_controller": ("Pressure control", None),
    "temperature_controller": ("Temperature", "temperature"),
    "stage": ("Stage", "angle"),
    "handler": ("Part handler", None),
}
_LONGEST_VALUE = 300


class ResultsPanel(Panel):
    def __init__(self) -> None:
        super().__init__("Results")
        self.values: dict[str, QLabel] = {}
        page = QWidget()
        self._grid = QGridLayout()
        self._grid.setColumnStretch(1, 1)
        self._warnings = label(tone="warning", wrap=True)
        column = QVBoxLayout(page)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(self._grid)
        column.addWidget(self._warnings)
        column.addStretch()
        self.body.addWidget(scrolling(page))

    def show_results(self, values: Mapping[str, Any], units: Mapping[str, str]) -> None:
        lines = readable(values, units)
        self._warnings.setText(lines.pop("warnings", ""))
        if list(lines) != list(self.values):
            self._lay_out(list(lines))
        for name, text in lines.items():
            self.values[name].setText(text[:_LONGEST_VALUE])

    def _lay_out(self, names: list[str]) -> None:
        empty(self._grid)
        self.values = {name: label(tone="value", wrap=True) for name in names}
        for row, (name, value) in enumerate(self.values.items()):
            value.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            value.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            value.setMinimumWidth(1)
            self._grid.addWidget(label(name.replace("_", " "), "quiet", wrap=True), row, 0)
            self._grid.addWidget(value, row, 1)


class InstrumentsPanel(Panel):
    def __init__(self, backends: Mapping[str, str]) -> None:
        super().__init__("Instruments")
        self.readings: dict[str, QLabel] = {}
        self._lamps: dict[str, QLabel] = {}
        grid = QGridLayout()
        grid.setVerticalSpacing(4)
        grid.setColumnStretch(3, 1)
        for row, (role, backend) in enumerate(backends.items()):
            name, quantity = _ROLES[role]
            self._lamps[role] = label("●", "quiet")
            grid.addWidget(self._lamps[role], row, 0)
            grid.addWidget(label(name), row, 1)
            grid.addWidget(label(backend, "quiet"), row, 2)
            if quantity:
                self.readings[quantity] = reading = label(tone="value")
                reading.setAlignment(Qt.AlignmentFlag.AlignRight)
                grid.addWidget(reading, row, 3)
        self.body.addLayout(grid)

    def show_connected(self, identities: Mapping[str, str], missing: Mapping[str, str]) -> None:
        for role, lamp in self._lamps.items():
            lamp.setToolTip(identities.get(role) or missing.get(role, "Not connected"))
            set_tone(lamp, "good" if role in identities else "danger")

    def show_readings(self, values: Mapping[str, float]) -> None:
        for quantity, value in values.items():
            if reading := self.readings.get(quantity):
                digits = 5 if quantity == "temperature" else 3
                reading.setText(format_quantity(value, READING_UNITS[quantity], digits))
                set_tone(reading, "live" if value and quantity in ("drive", "bias") else "value")
