"""The window's log of messages."""

import html
from datetime import datetime

from qtpy.QtWidgets import QPlainTextEdit

from .theme import COLOURS

_LINES = 1000


class LogView(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, maximumBlockCount=_LINES)

    def add(self, text: str, tone: str = "text") -> None:
        self.appendHtml(
            f'<span style="color:{COLOURS["quiet"]}">{datetime.now():%H:%M:%S}</span>&nbsp; '
            f'<span style="color:{COLOURS[tone]}">{html.escape(text)}</span>'
        )
