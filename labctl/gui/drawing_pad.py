"""A square to draw on with the mouse."""

from qtpy.QtCore import QBuffer, QIODevice, QPointF, Qt
from qtpy.QtGui import QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from labctl.core.events import DRAWING

_SIDE = 168
# As wide, beside the digit, as MNIST's strokes.
_PEN = 15


class DrawingPad(QWidget):
    def __init__(self) -> None:
        super().__init__(toolTip="Draw with the left button, and wipe with the right")
        self.setFixedSize(_SIDE, _SIDE)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self._image = QImage(_SIDE, _SIDE, QImage.Format.Format_Grayscale8)
        self._last: QPointF | None = None
        self.clear()

    def clear(self) -> None:
        self._image.fill(Qt.GlobalColor.black)
        self._last = None
        self.update()

    def reply(self) -> str:
        """Empty if nothing is drawn."""
        if self._last is None:
            return ""
        (buffer := QBuffer()).open(QIODevice.OpenModeFlag.WriteOnly)
        self._image.save(buffer, "PNG")  # type: ignore[call-overload]
        return DRAWING + buffer.data().toBase64().toStdString()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.RightButton:
            self.clear()
        else:
            self._last = event.position() + QPointF(0.1, 0)
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._last is not None:
            with QPainter(self._image) as painter:
                painter.setPen(QPen(Qt.GlobalColor.white, _PEN, c=Qt.PenCapStyle.RoundCap))
                painter.drawLine(self._last, event.position())
            self._last = event.position()
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawImage(0, 0, self._image)
