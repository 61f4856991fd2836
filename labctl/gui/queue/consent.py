"""Asks before a plan or a saved queue runs code, lifts the guard or reaches another computer."""

from collections.abc import Callable, Sequence

from qtpy.QtWidgets import QFrame

from ..widgets import button, label, row

_MOST_SHOWN = 4
Then = Callable[[Sequence[str]], object]


class ConsentBar(QFrame):
    """It never takes the focus, so a key that was meant for something else cannot answer it."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("prompt")
        self.question = label(tone="value", wrap=True)
        self.allow, self.cancel = button("Allow", self._allow), button("Cancel", self.hide)
        self.setLayout(line := row((self.question, 1), self.allow, self.cancel))
        line.setContentsMargins(10, 6, 6, 6)
        self.hide()

    def ask(self, subject: str, risks: Sequence[str], then: Then) -> None:
        """`then` gets only the risks that were shown, and must ask again for any others."""
        self._shown, self._then = risks[:_MOST_SHOWN], then
        lines = "".join(f"\n  \u2022 {risk}" for risk in self._shown)
        self.question.setText(f"{subject} would do the following. Do you allow that?{lines}")
        self.show()

    def _allow(self) -> None:
        self.hide()
        self._then(self._shown)
