"""File dialogs that never stand between the user and "Outputs off"."""

import shutil
from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QWidget

from labctl.core.errors import InputError
from labctl.storage.atomic_files import draft_name

Then = Callable[[Path], object]
OUTPUTS_LIVE = "outputs_live"
"""The window's property that says whether an output may be on."""


def choose_file(owner: QWidget, title: str, then: Then, start: str = "", kinds: str = "") -> None:
    dialog = _dialog(owner, title, then, start)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.setNameFilters([*filter(None, [kinds]), "All files (*)"])
    dialog.show()


def choose_folder(owner: QWidget, title: str, then: Then, start: str = "") -> None:
    dialog = _dialog(owner, title, then, start)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    dialog.show()


def choose_new_file(owner: QWidget, title: str, then: Then, suggestion: Path) -> None:
    """Ask for a file to write. The dialog asks for consent if that file exists."""
    dialog = _dialog(owner, title, then, str(suggestion.absolute().parent))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilter(f"{suggestion.suffix[1:].upper()} (*{suggestion.suffix})")
    dialog.setDefaultSuffix(suggestion.suffix)
    dialog.selectFile(suggestion.name)
    dialog.show()


def write_chosen(path: Path, write: Callable[[Path], object]) -> Path:
    """Replace a file that the user chose. labctl's writers themselves make only new files."""
    folder = draft_name(path.parent)
    try:
        folder.mkdir()
        write(new := folder / path.name)
        return new.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _dialog(owner: QWidget, title: str, then: Then, start: str) -> QFileDialog:
    window = owner.window()
    dialog = QFileDialog(owner, title)
    # The system's own dialog disables the window behind it.
    dialog.setOption(QFileDialog.Option.DontUseNativeDialog, bool(window.property(OUTPUTS_LIVE)))
    if start:
        dialog.setDirectory(str(Path(start).parent) if Path(start).is_file() else start)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(lambda name: then(Path(name)))
    return dialog
