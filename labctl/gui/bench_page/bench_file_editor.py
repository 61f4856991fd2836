"""Edits a bench file as text, and checks it as it is typed."""

import re
from functools import partial
from pathlib import Path

from qtpy.QtCore import QEvent, Signal
from qtpy.QtGui import QColor, QFontDatabase, QSyntaxHighlighter
from qtpy.QtWidgets import QPlainTextEdit

from labctl.bench import BenchFile
from labctl.bench.config.bench_file import parse_bench_text
from labctl.core.errors import InputError, LabctlError
from labctl.storage.atomic_files import replace_text_file

from ..background_task import BackgroundTask
from ..file_dialogs import choose_new_file
from ..theme import COLOURS, set_tone
from ..widgets import Panel, button, label, row, show_text

_LONGEST_REASON = 600
_TOKEN = re.compile(r'(?P<accent>^\s*\[[^#=]*\])|(?P<danger>"\?")|(?P<good>"[^"]*")|(?P<quiet>#.*)')


class BenchEditor(Panel):
    saved = Signal(object)
    closed = Signal()

    def __init__(self) -> None:
        self._path: Path | None = None
        self._original = ""
        self.text = QPlainTextEdit(lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.check_result = label(wrap=True)
        self.save = button("Save", self._save, "Save it, and use it if it is valid", "go")
        self.save_as = button("Save as…", self._choose_path)
        self.discard = button("Close", self._close)
        foot = row((self.check_result, 1), self.save, self.save_as, self.discard)
        super().__init__("", (self.text, 1), foot)
        family = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()
        self.text.setStyleSheet(f'font-family: Consolas, Menlo, "{family}", monospace')
        set_tone(self.text, "field")
        self._highlighter = _TomlHighlighter(self.text.document())
        self.task = BackgroundTask(self, self._refuse)
        self.text.textChanged.connect(self._check)

    @property
    def is_unsaved(self) -> bool:
        return self.text.toPlainText() != self._original

    def edit(self, text: str, path: Path | None) -> None:
        self._path, self._original = path, text
        self.set_heading(f"Editing {path.name}" if path else "A new bench file")
        self.text.setPlainText(text)
        self.text.setFocus()

    def _check(self) -> None:
        def accepted(file: BenchFile) -> None:
            kind = "simulated" if file.simulated else "real"
            show_text(self.check_result, f"This is a valid {kind} bench.", "good")

        self.discard.setText("Discard" if self.text.toPlainText() != self._original else "Close")
        text, path = self.text.toPlainText(), str(self._path or "")
        self.task.run(partial(parse_bench_text, text, path), accepted)

    def _refuse(self, error: Exception) -> None:
        show_text(self.check_result, str(error)[:_LONGEST_REASON], "danger")

    def _choose_path(self) -> None:
        choose_new_file(self, "Save the bench file", self._write, self._path or Path("bench.toml"))

    def _save(self) -> None:
        if self._path is None:
            self._choose_path()
        elif self._path.exists() and read_text(self._path) != self._original:
            self._refuse(LabctlError("Another program has changed the file. Use Save as."))
        else:
            self._write(self._path)

    def _write(self, path: Path) -> None:
        try:
            replace_text_file(path, text := self.text.toPlainText())
        except InputError as error:
            self._refuse(error)
        else:
            self._path, self._original = path, text
            self.set_heading(f"Editing {path.name}")
            self._check()
            self.saved.emit(path)

    def _close(self) -> None:
        self.edit("", None)
        self.closed.emit()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self._original:
            self._highlighter.rehighlight()
        super().changeEvent(event)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > 1_000_000:
            raise InputError(f"{path} is larger than 1 MB, so it is no bench file")
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be edited: {error}") from None


class _TomlHighlighter(QSyntaxHighlighter):
    def highlightBlock(self, text: str) -> None:
        for token in _TOKEN.finditer(text):
            self.setFormat(token.start(), len(token[0]), QColor(COLOURS[str(token.lastgroup)]))
