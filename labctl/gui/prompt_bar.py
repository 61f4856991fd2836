"""Asks the operator inside the window. A dialog would stand between them and "Outputs off"."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFrame, QHBoxLayout, QLineEdit

from labctl.core.events import Prompt

from .drawing_pad import DrawingPad
from .widgets import button, label


class PromptBar(QFrame):
    answered = Signal(str)

    def __init__(self, confirmation: str = "Continue") -> None:
        super().__init__()
        self.setObjectName("prompt")
        self.question = label(tone="value", wrap=True)
        self.reply = QLineEdit()
        self.pad = DrawingPad()
        self.confirm = button(confirmation, "go")
        self.confirm.setAutoDefault(True)
        row = QHBoxLayout(self)
        row.addWidget(self.question, 3)
        row.addWidget(self.reply, 1)
        row.addWidget(self.pad)
        row.addWidget(self.confirm)
        self.confirm.clicked.connect(self._answer)
        self.reply.returnPressed.connect(self._answer)
        self.hide()

    def ask(self, prompt: Prompt) -> None:
        self.question.setText(prompt.text)
        self.reply.clear()
        self.reply.setVisible(prompt.wants_reply)
        self.pad.clear()
        self.pad.setVisible(prompt.wants_drawing)
        self.show()
        (self.reply if prompt.wants_reply else self.confirm).setFocus()

    def _answer(self) -> None:
        self.hide()
        self.answered.emit(self.reply.text() or self.pad.reply())
