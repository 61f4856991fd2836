"""Remembers the window's place on the screen, and where its dividers stand."""

from qtpy.QtCore import QByteArray
from qtpy.QtWidgets import QSplitter, QWidget

from .memory import Memory


def remember_layout(window: QWidget, memory: Memory) -> None:
    memory.put("geometry", window.saveGeometry().toBase64().toStdString())
    for splitter in _splitters(window):
        memory.put(
            f"dividers/{splitter.objectName()}", splitter.saveState().toBase64().toStdString()
        )


def restore_layout(window: QWidget, memory: Memory) -> None:
    """Qt passes over what is empty or damaged, and keeps the window on today's screens."""

    def stored(key: str) -> QByteArray:
        return QByteArray.fromBase64(memory.get(key, "").encode())

    window.restoreGeometry(stored("geometry"))
    for splitter in _splitters(window):
        splitter.restoreState(stored(f"dividers/{splitter.objectName()}"))


def reset_layout(window: QWidget) -> None:
    for splitter in _splitters(window):
        splitter.setSizes(splitter.property("usual"))


def _splitters(window: QWidget) -> list[QSplitter]:
    return [each for each in window.findChildren(QSplitter) if each.property("usual")]
