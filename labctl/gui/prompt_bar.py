"""Asks the operator inside the window, because a dialog would hide "Outputs off"."""

from qtpy.QtCore import QBuffer, QIODevice, QPointF, Qt, Signal
from qtpy.QtGui import QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QFrame, QLineEdit, QWidget

from labctl.core.events import DRAWING, Prompt

from .widgets import button, label, row

_LONGEST_TEXT = 800
_SIDE = 168
# As wide, beside the digit, as MNIST's strokes.
_PEN = 15


class PromptBar(QFrame):
    answered = Signal(str)

    def __init__(self, confirmation: str = "Continue", is_error: bool = False) -> None:
        super().__init__()
        self.setObjectName("error" if is_error else "prompt")
        self._takes_focus = not is_error
        self.question = label(tone="danger" if is_error else "value", wrap=True)
        self.question.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.reply = QLineEdit()
        self.pad = DrawingPad()
        self.confirm = button(confirmation, self._answer, tone="" if is_error else "go")
        self.confirm.setAutoDefault(True)
        self.setLayout(line := row((self.question, 3), (self.reply, 1), self.pad, self.confirm))
        line.setContentsMargins(10, 6, 6, 6)
        self.reply.returnPressed.connect(self._answer)
        self.hide()

    def ask(self, prompt: Prompt) -> None:
        is_long = len(prompt.text) > _LONGEST_TEXT
        self.question.setText(prompt.text[:_LONGEST_TEXT] + "… (see the log)" * is_long)
        self.reply.clear()
        self.reply.setVisible(prompt.wants_reply)
        self.pad.clear()
        self.pad.setVisible(prompt.wants_drawing)
        self.show()
        # A space meant for a form must not confirm what has not been read.
        focused = self.window().focusWidget()
        is_typing = isinstance(focused, QLineEdit) and focused.isModified() and focused.isVisible()
        if self._takes_focus and not is_typing:
            (self.reply if prompt.wants_reply else self.confirm).setFocus()

    def _answer(self) -> None:
        self.hide()
        self.answered.emit(self.reply.text() or self.pad.reply())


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
        """Return the drawing as text, which is empty if nothing is drawn."""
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
