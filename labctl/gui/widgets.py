"""The small pieces that every panel is made of."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QLabel, QLayout, QPushButton, QScrollArea, QVBoxLayout, QWidget

from .theme import set_tone


def label(text: str = "", tone: str = "", wrap: bool = False) -> QLabel:
    """Always plain text, so that a user's `<b>` stays what was typed."""
    made = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    set_tone(made, tone)
    return made


def button(text: str, tone: str = "", tip: str = "") -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    set_tone(made, tone)
    return made


def scrolling(widget: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(widget)
    return area


def empty(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


class Panel(QFrame):
    """A box with a heading. Its contents go in `body`."""

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.setObjectName("panel")
        self.body = QVBoxLayout(self)
        self.body.setContentsMargins(10, 8, 10, 8)
        self.body.setSpacing(6)
        self._heading = label(tone="heading")
        self.body.addWidget(self._heading)
        self.set_heading(heading)

    def set_heading(self, heading: str) -> None:
        self._heading.setText(heading.upper())
