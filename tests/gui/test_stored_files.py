"""The window with files that cannot be trusted, and the keys that switch the outputs off."""

import errno
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from qtpy.QtCore import QPoint
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog

import labctl
from labctl.gui import application
from labctl.gui.file_dialogs import write_chosen

MARKING = """
import pathlib
import labctl

pathlib.Path("ran").touch()

class Marking(labctl.Experiment):
    vdc: float | None = 30.0

    def plan(self):
        yield labctl.Wait(0.01)

    def analyse(self, recording):
        list(recording)
        yield from ()
"""


def test_a_plan_and_a_saved_queue_run_code_only_once_allowed(open_window):
    Path("x.py").write_text(MARKING)
    Path("plan.toml").write_text('[[run]]\nexperiment = "x.py"\nallow_pull_in = true')
    user = open_window()
    page = user.window.queue
    for answer in (page.consent.cancel, page.consent.allow):
        user.drop(user.window, Path("plan.toml"))
        user.until(page.consent.isVisible)
        assert all(text in page.consent.question.text() for text in ("x.py", "pull-in guard"))
        assert (Path("ran").exists(), page.queue.runs) == (False, ())
        user.click(answer)
        user.settle()
    assert len(page.queue.runs) == 1
    Path("ran").unlink()

    page.open_store()
    user.settle()
    user.click(page.start)
    user.settle()
    assert (Path("ran").exists(), user.session.runner) == (False, None)
    user.click(page.consent.allow)
    user.until(lambda: page.queue.runs[0].status not in ("waiting", "running"))
    assert (page.queue.runs[0].status, page.queue.runs[0].error) == ("finished", "")


def test_none_survives_the_form(open_window):
    Path("x.py").write_text(MARKING)
    user = open_window()
    user.window.saved_state.put("files", [name := str(Path("x.py").absolute())])
    user.launcher.load(name, {"vdc": None}, afresh=True)
    user.settle()
    assert "vdc=None" in user.launcher.recipe().python()


def test_a_damaged_run_is_named_on_the_runs_page_and_when_dropped(open_window, bench):
    whole = bench.run("loopback", out="runs/a.h5").path.read_bytes()
    Path("runs/a.h5").write_bytes(whole[:30_000])
    user = open_window()
    user.go_to("Runs")
    (listed,) = (table := user.window.runs.browser.table).records
    assert (listed.status, listed.note) == ("damaged", "a.h5 is damaged: its end is missing")
    table.selectRow(0)
    user.settle()
    assert not user.window.runs.load.isEnabled()
    user.drop(user.window, Path("runs/a.h5"))
    user.until(user.error)
    assert "its end is missing" in user.error()


def open_menu(user):
    (menu := user.launcher.more.menu()).popup(QPoint(50, 50))
    return menu


def open_choice(user):
    user.go_to("Runs")
    (choice := user.window.runs.browser.period).showPopup()
    return choice.view()


def open_list(user):
    user.press("Ctrl+K")
    return user.launcher.catalogue


def open_dialog(user):
    user.press("Ctrl+O")
    (dialog := user.window.findChild(QFileDialog)).activateWindow()
    user.until(dialog.isActiveWindow)
    return dialog


def open_dialog_and_leave_it(user):
    dialog = open_dialog(user)
    user.window.activateWindow()
    user.until(lambda: QApplication.activeWindow() is user.window)
    return dialog


def test_esc_closes_what_is_open_and_f8_always_switches_off(open_window):
    def press(keys):
        focused = QApplication.activePopupWidget() or QApplication.activeWindow()
        QTest.keySequence(focused.focusWidget() or focused, keys)

    user = open_window()
    user.session.bench.outputs_off = off = Mock(wraps=user.session.bench.outputs_off)
    for opener in (open_menu, open_choice, open_list, open_dialog, open_dialog_and_leave_it):
        user.window.activateWindow()
        user.until(user.window.isActiveWindow)
        off.reset_mock()
        opened = opener(user)
        press("Esc")
        assert (opened.isVisible(), off.call_count) == (False, 0), opener
        user.qtbot.wait(20)
        opened = opener(user)
        press("F8")
        assert off.call_count == 1, opener
        if opened.isVisible():
            press("Esc")
        user.qtbot.wait(20)
    user.press("Esc")
    assert off.call_count == 2


def test_saving_into_an_unwritable_folder_is_tried_once(monkeypatch):
    """On Windows, tempfile takes a refusal for a name that is in use, and tries the next."""
    refuse = Mock(side_effect=PermissionError(errno.EACCES, "Access is denied"))
    with monkeypatch.context() as patch:
        patch.setattr("os.mkdir", refuse)
        with pytest.raises(labctl.InputError, match=r"a\.csv: Access is denied"):
            write_chosen(Path("a.csv"), Path.touch)
    assert refuse.call_count == 1


@pytest.mark.parametrize(("system", "calls"), [("Darwin", 1), ("Windows", 0)])
def test_app_nap_is_switched_off_before_the_window_opens(monkeypatch, system, calls):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setitem(sys.modules, "appnope", appnope := Mock())
    monkeypatch.setattr(application, "QApplication", Mock())
    monkeypatch.setattr(application, "Window", Mock(side_effect=SystemExit))
    with pytest.raises(SystemExit):
        application.make_application(None)
    assert appnope.nope.call_count == calls
