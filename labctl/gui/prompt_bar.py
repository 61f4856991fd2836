"""Asks the operator inside the window. A dialog would stand between them and "Outputs off"."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFrame, QLineEdit

from labctl.core.events import Prompt

from .drawing_pad import DrawingPad
from .widgets import button, label, row

_LONGEST_TEXT = 800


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
