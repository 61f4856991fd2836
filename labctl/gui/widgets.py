"""The small pieces that every panel is made of."""

import html
from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtGui import QAction, QKeySequence, QPainter, QPaintEvent, QWheelEvent
from qtpy.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSplitter,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from .theme import set_tone

ACROSS, DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
Part = QWidget | QLayout | tuple[QWidget | QLayout, int] | None
"""A number is the part's share of the spare room. None is empty room."""


def label(text: str = "", tone: str = "", wrap: bool = False) -> QLabel:
    """Make a label. It shows plain text, so that a user's `<b>` stays as it was typed."""
    made = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    if wrap:
        # Otherwise one long word, such as a path, would widen the window.
        made.setMinimumWidth(1)
    set_tone(made, tone)
    return made


def show_text(shown: QLabel, text: str, tone: str = "") -> None:
    shown.setText(text)
    set_tone(shown, tone)


def show_if_any(shown: QLabel, text: str) -> None:
    shown.setText(text)
    shown.setVisible(bool(text))


def title_of(name: str) -> str:
    return name.replace("_", " ").capitalize()


def tool_tip(text: str) -> str:
    """Make a tool tip that wraps and shows `text` as it is. Qt would guess whether it is HTML."""
    return text and f"<qt>{html.escape(text)}</qt>".replace("\n", "<br>")


def button(
    text: str, clicked: Callable[[], object] | None = None, about: str = "", tone: str = ""
) -> QPushButton:
    made = QPushButton(text, autoDefault=False)
    made.setToolTip(tool_tip(about))
    set_tone(made, tone)
    if clicked:
        made.clicked.connect(lambda: clicked())
    return made


def action(owner: QWidget, text: str, triggered: Callable[[], object], keys: str = "") -> QAction:
    made = QAction(text, owner, shortcut=QKeySequence(keys))
    made.triggered.connect(lambda: triggered())
    owner.addAction(made)
    return made


def tool_button(does: QAction) -> QToolButton:
    made = QToolButton()
    made.setDefaultAction(does)
    return made


def menu_button(text: str, menu: QMenu) -> QToolButton:
    made = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
    made.setText(text)
    made.setMenu(menu)
    set_tone(made, "menu")
    return made


def row(*parts: Part, spacing: int = 6) -> QHBoxLayout:
    _fill(made := QHBoxLayout(), parts, spacing)
    return made


def column(*parts: Part, spacing: int = 6) -> QVBoxLayout:
    _fill(made := QVBoxLayout(), parts, spacing)
    return made


def _fill(layout: QBoxLayout, parts: tuple[Part, ...], spacing: int) -> None:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for part in parts:
        item, stretch = part if isinstance(part, tuple) else (part, 0)
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, stretch)
        else:
            layout.addWidget(item, stretch)


def as_widget(layout: QLayout) -> QWidget:
    (made := QWidget()).setLayout(layout)
    return made


def split(name: str, direction: Qt.Orientation, *parts: tuple[QWidget, int, int]) -> QSplitter:
    """Make a splitter from widgets, each with a size and a stretch. It is saved under `name`."""
    splitter = QSplitter(direction, childrenCollapsible=False, handleWidth=6)
    splitter.setObjectName(name)
    for n, (widget, _, stretch) in enumerate(parts):
        splitter.addWidget(widget)
        splitter.setStretchFactor(n, stretch)
    splitter.setProperty("usual", sizes := [size for _, size, _ in parts])
    splitter.setSizes(sizes)
    return splitter


def scrolling(layout: QLayout) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(as_widget(layout))
    return area


def clear_layout(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


class DropDown(QComboBox):
    """This drop-down list can be narrow, and leaves the mouse wheel to scroll the form."""

    def __init__(self) -> None:
        super().__init__(minimumContentsLength=4, maxVisibleItems=20)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class OneLine(QLabel):
    """This label ends in … where there is no room, and has the whole text as its tool tip."""

    def __init__(self, tone: str = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        set_tone(self, tone)

    def setText(self, text: str) -> None:
        super().setText(" ".join(text.splitlines()))
        self.setToolTip(tool_tip(text))

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), text)


class Panel(QFrame):
    """A panel stacks its parts in a box, under an optional heading."""

    def __init__(self, heading: str, *parts: Part) -> None:
        super().__init__()
        self.setObjectName("panel")
        self._heading = OneLine("heading")
        self.setLayout(body := column(self._heading, *parts))
        body.setContentsMargins(10, 8, 10, 8)
        self.set_heading(heading)

    def set_heading(self, heading: str) -> None:
        show_if_any(self._heading, heading.upper())
