"""The window's log of messages."""

import html
from collections import deque
from datetime import datetime

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QPlainTextEdit

from .theme import COLOURS

_LINES = 1000


class LogView(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, maximumBlockCount=_LINES)
        self._lines: deque[tuple[datetime, str, str]] = deque(maxlen=_LINES)

    def add(self, text: str, tone: str = "") -> None:
        self._lines.append((datetime.now(), text, tone))
        self._show(*self._lines[-1])

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.document().characterCount() > 1:
            self.clear()
            for line in self._lines:
                self._show(*line)
        super().changeEvent(event)

    def _show(self, when: datetime, text: str, tone: str) -> None:
        self.appendHtml(
            f'<span style="color:{COLOURS["quiet"]}">{when:%H:%M:%S}</span>&nbsp; '
            f'<span style="color:{COLOURS[tone or "text"]}">{html.escape(text)}</span>'
        )
