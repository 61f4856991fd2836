"""Named values, such as a run's results or its settings, however long they are."""

from collections.abc import Mapping

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QPlainTextEdit, QWidget

from .theme import set_tone
from .widgets import column, empty, holding, label, row

_LONGEST_BESIDE_ITS_NAME = 26
_LETTERS_A_LINE = 32
_MOST_LINES_IN_VIEW = 7
_LONGEST_TEXT = 50_000


class ValueList(QWidget):
    """A short value stands beside its name. A long one goes below it, and scrolls."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: dict[str, str] = {}
        self.shown: dict[str, QLabel | QPlainTextEdit] = {}
        self.warnings = label(tone="warning", wrap=True)
        self._kinds: list[tuple[str, str]] = []
        self._rows = column()
        self.setLayout(column(self.warnings, self._rows))
        self.show_texts({})

    def show_texts(self, texts: Mapping[str, str]) -> None:
        texts = dict(texts)
        self.warnings.setText(texts.pop("warnings", "").replace("\n", "\n\n")[:_LONGEST_TEXT])
        self.warnings.setVisible(bool(self.warnings.text()))
        if (kinds := [(name, _kind(text)) for name, text in texts.items()]) != self._kinds:
            self._lay_out(kinds)
        for name, text in texts.items():
            if text != self.texts.get(name):
                widget, cut = self.shown[name], text[:_LONGEST_TEXT]
                cut += "\n… The run file has the rest." * (cut != text)
                widget.setText(cut) if isinstance(widget, QLabel) else widget.setPlainText(cut)
        self.texts = texts

    def _lay_out(self, kinds: list[tuple[str, str]]) -> None:
        empty(self._rows)
        self._kinds, self.texts, self.shown = kinds, {}, {}
        for name, kind in kinds:
            title = label(name.replace("_", " "), "quiet", wrap=True)
            value = self.shown[name] = _box() if kind == "box" else _selectable(kind == "below")
            pair = row((title, 1), value) if kind == "beside" else column(title, value, spacing=1)
            self._rows.addWidget(holding(pair))


def _kind(text: str) -> str:
    if len(text) <= _LONGEST_BESIDE_ITS_NAME and "\n" not in text:
        return "beside"
    if text.count("\n") >= _MOST_LINES_IN_VIEW or len(text) > _LETTERS_A_LINE * _MOST_LINES_IN_VIEW:
        return "box"
    # A label cannot break a long word, such as a path.
    return "box" if max(map(len, text.split()), default=0) > _LETTERS_A_LINE else "below"


def _selectable(wrap: bool) -> QLabel:
    made = label(tone="" if wrap else "value", wrap=wrap)
    made.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return made


def _box() -> QPlainTextEdit:
    made = QPlainTextEdit(readOnly=True)
    set_tone(made, "field")

    def fit() -> None:
        lines = sum(1 + len(line) // _LETTERS_A_LINE for line in made.toPlainText().splitlines())
        height = min(lines, _MOST_LINES_IN_VIEW) * (made.fontMetrics().lineSpacing() + 1)
        made.setFixedHeight(height + 16)

    made.textChanged.connect(fit)
    return made
