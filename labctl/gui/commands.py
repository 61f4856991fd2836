"""The window's menu, which is also the list of its keys."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QDialog, QMenu, QPushButton

from .file_dialogs import choose_file
from .layout_memory import reset_layout
from .theme import apply_theme, theme_in_use
from .widgets import action

if TYPE_CHECKING:
    from .window import Window

Command = tuple[str, Callable[[], object], str]


def fill_menu(menu: QMenu, window: "Window") -> None:
    session, launcher = window.session, window.launcher

    def choose_experiment() -> None:
        window.show_page(window.experiment)
        launcher.toggle_catalogue()

    def press(control: QPushButton) -> None:
        """A key never starts a form that is out of sight."""
        control.click() if control.isVisible() else window.show_page(window.experiment)

    def escape() -> None:
        dialogs = [each for each in window.findChildren(QDialog) if each.isVisible()]
        if popup := QApplication.activePopupWidget():
            popup.close()
        elif dialogs:
            dialogs[-1].reject()
        elif launcher.catalogue.isVisible():
            launcher.toggle_catalogue()
        else:
            session.outputs_off()

    def find_run() -> None:
        window.show_page(window.runs)
        window.runs.browser.search.setFocus()

    def open_file() -> None:
        choose_file(window, "Open a run, a bench, a plan, or a file to fit", window.opener.open)

    def switch_theme() -> None:
        apply_theme("light" if theme_in_use() == "dark" else "dark")
        window.memory.put("theme", theme_in_use())

    pages: list[Command] = [
        (name, partial(window.show_page, page), f"Ctrl+{n}")
        for n, (name, page) in enumerate(window.pages.items(), 1)
    ]
    running: list[Command] = [
        ("Choose an experiment", choose_experiment, "Ctrl+K"),
        ("Start", partial(press, launcher.start), "F5"),
        ("Add to the queue", partial(press, launcher.enqueue), "Ctrl+Return"),
        ("Pause or continue", session.toggle_pause, "F6"),
        ("Stop", session.stop, "F7"),
        ("Close a list or dialog, or else outputs off", escape, "Esc"),
    ]
    files: list[Command] = [
        ("Open or fit a file…", open_file, "Ctrl+O"),
        ("Find a run", find_run, "Ctrl+F"),
    ]
    looks: list[Command] = [
        ("Light or dark", switch_theme, "Ctrl+T"),
        ("Reset the layout", partial(reset_layout, window), ""),
    ]
    for group in (pages, running, files, looks):
        menu.addActions([action(window, *entry) for entry in group])
        if group is running:
            menu.addAction(off := action(window, "Outputs off", session.outputs_off, "F8"))
            # It must also work while a dialog or a menu has the keyboard.
            off.setShortcutContext(Qt.ShortcutContext.ApplicationShortcut)
        if group is looks:
            menu.addAction(window.show_log)
        menu.addSeparator()
    menu.addAction(action(window, "Quit", window.close, "Ctrl+Q"))
