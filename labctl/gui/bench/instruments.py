"""Each instrument of the bench, with a lamp that says whether it answers."""

from collections.abc import Mapping

from qtpy.QtWidgets import QGridLayout, QLabel

from labctl.core.events import Connected, Event

from ..session import Session
from ..widgets import OneLine, Panel, column, empty, label, scrolling

_NAMES = {"daq": "DAQ", "lock_in": "Lock-in", "handler": "Part handler"}


class Instruments(Panel):
    def __init__(self, session: Session) -> None:
        self._grid = QGridLayout()
        self._grid.setColumnStretch(1, 1)
        self._grid.setVerticalSpacing(1)
        super().__init__("Instruments", (scrolling(column(self._grid, None)), 1))
        self._session = session
        self.lamps: dict[str, QLabel] = {}
        session.bench_changed.connect(lambda: self._show({}, {}))
        session.happened.connect(self._follow)
        self._show({}, {})

    def _follow(self, event: Event) -> None:
        if isinstance(event, Connected):
            self._show(event.identities, event.missing)

    def _show(self, identities: Mapping[str, str], missing: Mapping[str, str]) -> None:
        empty(self._grid)
        self.lamps = {}
        for n, (role, binding) in enumerate(self._session.bench.file.instruments.items()):
            if role in missing:
                lamp, about = label("✕", "danger"), label(missing[role], "danger", wrap=True)
            else:
                lamp = label("●", "good") if role in identities else label("○", "quiet")
                about = OneLine("quiet")
                about.setText(identities.get(role, f"{binding.backend}, not connected"))
            about.setContentsMargins(0, 0, 0, 7)
            self.lamps[role] = lamp
            self._grid.addWidget(lamp, 2 * n, 0)
            self._grid.addWidget(
                label(_NAMES.get(role, role.replace("_", " ").capitalize())), 2 * n, 1
            )
            self._grid.addWidget(about, 2 * n + 1, 1)
