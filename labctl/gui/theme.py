"""The light and the dark colours, and the style sheet."""

from pathlib import Path
from string import Template

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QPalette
from qtpy.QtWidgets import QApplication, QWidget

_THEMES = {
    "dark": {
        "window": "#12161c",
        "panel": "#1a2029",
        "field": "#10141a",
        "line": "#2f3947",
        "button": "#2c3542",
        "hover": "#3a4657",
        "selected": "#1d4668",
        "text": "#dfe5ec",
        "quiet": "#93a0b0",
        "faint": "#5b6675",
        "accent": "#3fa7f5",
        "good": "#46c98b",
        "warning": "#f2b13c",
        "caution": "#3a2f14",
        "danger": "#ff8589",
        "series": "#3fa7f5 #f2994a #46c98b #c58af9 #f06e9c #f2e14a #4ae0e0 #e0e4ea #e5484d #8b9a46",
    },
    "light": {
        "window": "#e9edf2",
        "panel": "#ffffff",
        "field": "#f7f9fb",
        "line": "#ccd4de",
        "button": "#dde3eb",
        "hover": "#c9d3df",
        "selected": "#cbe3f8",
        "text": "#1b232e",
        "quiet": "#566273",
        "faint": "#9aa5b3",
        "accent": "#0b6fc2",
        "good": "#14764a",
        "warning": "#9a5b00",
        "caution": "#fff1cf",
        "danger": "#c2242b",
        "series": "#0b6fc2 #d9690b #1a8c57 #8a46d1 #cf3574 #998300 #0a9199 #39424f #c2242b #66752a",
    },
}
COLOURS = dict(_THEMES["dark"])
"""The colours of the current theme. Widgets that paint themselves read them on StyleChange."""


def series_colour(number: int) -> str:
    colours = COLOURS["series"].split()
    return colours[number % len(colours)]


def theme_in_use() -> str:
    return next(name for name, colours in _THEMES.items() if colours == COLOURS)


def apply_theme(name: str = "") -> None:
    """Apply the named theme. If the name is unknown, follow the system's theme."""
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    if name not in _THEMES:
        is_light = application.styleHints().colorScheme() == Qt.ColorScheme.Light
        name = "light" if is_light else "dark"
    if application.styleSheet() and name == theme_in_use():
        return
    COLOURS.update(_THEMES[name])
    if not application.styleSheet():
        application.setStyle("Fusion")
    palette = QPalette(QColor(COLOURS["button"]), QColor(COLOURS["window"]))
    role = QPalette.ColorRole
    for roles, colour in (
        ((role.WindowText, role.Text, role.ButtonText, role.HighlightedText), "text"),
        ((role.Base, role.AlternateBase), "field"),
        ((role.PlaceholderText,), "quiet"),
        ((role.Highlight,), "selected"),
    ):
        for each in roles:
            palette.setColor(each, QColor(COLOURS[colour]))
    application.setPalette(palette)
    folder = Path(__file__).parent
    sheet = Template((folder / "theme.qss").read_text(encoding="utf-8"))
    application.setStyleSheet(sheet.substitute(COLOURS, folder=folder.as_posix()))


def set_tone(widget: QWidget, tone: str) -> None:
    """Select one of the style sheet's `[tone=...]` rules."""
    if widget.property("tone") != tone:
        widget.setProperty("tone", tone)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
