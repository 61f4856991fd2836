"""Colours and the style sheet."""

from importlib.resources import files
from string import Template

from qtpy.QtGui import QColor, QPalette
from qtpy.QtWidgets import QApplication, QWidget

COLOURS = {
    "window": "#12161c",
    "panel": "#1a2029",
    "field": "#10141a",
    "line": "#2c3542",
    "text": "#dfe5ec",
    "quiet": "#8d99a8",
    "accent": "#3fa7f5",
    "good": "#46c98b",
    "warning": "#f2b13c",
    "danger": "#e5484d",
}
SERIES: tuple[str, ...] = ("#3fa7f5", "#f2994a", "#46c98b", "#c58af9", "#f06e9c")
SERIES += ("#f2e14a", "#4ae0e0", "#e0e4ea", "#e5484d", "#8b9a46")


def apply_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    palette = QPalette(QColor(COLOURS["line"]), QColor(COLOURS["window"]))
    role = QPalette.ColorRole
    for roles, colour in (
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), "text"),
        ((role.Base, role.ToolTipBase), "field"),
        ((role.PlaceholderText,), "quiet"),
        ((role.Highlight,), "accent"),
    ):
        for each in roles:
            palette.setColor(each, QColor(COLOURS[colour]))
    application.setPalette(palette)
    sheet = files(__package__).joinpath("theme.qss").read_text(encoding="utf-8")
    application.setStyleSheet(Template(sheet).substitute(COLOURS))


def set_tone(widget: QWidget, tone: str) -> None:
    """Select one of the style sheet's `[tone=...]` rules."""
    if widget.property("tone") != tone:
        widget.setProperty("tone", tone)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
